import os
import subprocess

from gavel.agents.workspace.environments.network import machine_network
from support.repositories import write


def test_a_build_gets_the_machines_indexes_without_their_passwords(tmp_path, monkeypatch):
    write(
        tmp_path,
        {
            ".config/pip/pip.conf": "[global]\nindex-url = https://me:hunter2@pip.example/simple\n"
            f"extra-index-url =\n  file://{tmp_path}/mirror/simple\n  https://hunter2@b.example\n"
            "client-cert = /hunter2.pem",
            ".config/uv/uv.toml": '[[index]]\nurl = "https://a:hunter2@uv.example"\ndefault = true',
            ".npmrc": "@x:registry=https://npm.example/\n//npm.example/:_authToken=hunter2",
            "mirror/simple/a/index.html": '<a href="../../files/a.whl">',
        },
    )
    machine = {"HOME": str(tmp_path), "https_proxy": "me:hunter2@proxy.example:80", "K": "hunter2"}
    monkeypatch.setattr(os, "environ", machine)
    network = machine_network(with_credentials=False)

    (home := tmp_path / "build").mkdir()
    script = f"{network.script}/usr/bin/env; /bin/cat ~/.npmrc"
    said = subprocess.check_output(["/bin/sh", "-c", script], env={"HOME": home}, text=True)
    assert set(said.split("\n")) >= {
        "PIP_INDEX_URL=https://pip.example/simple",
        f"PIP_EXTRA_INDEX_URL=file://{tmp_path}/mirror/simple https://b.example",
        "UV_DEFAULT_INDEX=https://uv.example",
        "https_proxy=proxy.example:80",
        "@x:registry=https://npm.example/",
    }
    assert "hunter2" not in said
    assert network.lost_credentials
    lent = {path for path in network.readable if path.is_relative_to(tmp_path)}
    assert lent == {tmp_path / "mirror/simple", tmp_path / "mirror/files"}
    assert "me:hunter2@pip.example" in machine_network(with_credentials=True).script
