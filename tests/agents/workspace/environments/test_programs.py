"""Programs that the user installed outside the system's folders."""

import os
import shutil
import subprocess

import pytest

from support.environments import BACKENDS, attempt
from support.repositories import write


def compile_c(source, *options):
    subprocess.run(["cc", "-xc", "-", "-xnone", *options], input=source, text=True, check=True)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("name", "version"), [("node", "137"), ("git", "2605.0.0")])
async def test_a_program_has_the_libraries_that_it_loads_and_no_others(
    tmp_path, monkeypatch, backend, name, version
):
    prefix = tmp_path / "my tools"
    write(prefix, {"ssl/openssl.cnf": "settings", "lib/libunused.so.1": "unused"})
    (prefix / "bin").mkdir()
    used, unused = prefix / f"lib/libused.so.{version}", prefix / "lib/libunused.so.1"
    library = '#include <stdio.h>\nvoid greet(void) { puts("loaded"); }'
    compile_c(library, "-shared", "-fPIC", f"-Wl,-soname,{used.name}", "-o", used)
    program = "void greet(void); int main(void) { greet(); }"
    compile_c(program, used, "-Wl,-rpath,$ORIGIN/../lib", "-o", prefix / "bin" / name)

    async with attempt(tmp_path, {"a.txt": ""}, folder="", config={"backend": backend}) as task:
        monkeypatch.setenv("PATH", f"{prefix / 'bin'}:{os.environ['PATH']}")
        assert await task.output(name) == "loaded"
        assert await task.output(f"cat '{prefix}/ssl/openssl.cnf'") == "settings"
        assert (await task.run(f"cat '{unused}'")).exit_code != 0
