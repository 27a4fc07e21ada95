"""A goal's checks on a product that a test writes out, in the real sandbox and with no model."""

from functools import cache

import pytest

from gavel.agents.checks.changed_tests import changed_tests
from gavel.agents.checks.goal_checks import run_checks
from gavel.agents.sandbox.find import find_sandbox
from gavel.protocols.config import Config
from gavel.protocols.config.sandbox import SandboxConfig
from gavel.protocols.files import revise
from gavel.protocols.goal import Check
from gavel.protocols.product import Product
from support.bench import Bench
from support.solo import worker

_CONFIG = Config.model_validate({"models": {"m": {"base_url": "http://127.0.0.1:9", "model": "m"}}})


@cache
def real_sandbox():
    return find_sandbox(SandboxConfig())


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """Gives the failures as one text, and the product. Equal inputs are those of one goal."""
    benches = {}

    async def checked(checks, files, inputs, answer="", **brief):
        if (key := repr((inputs, brief))) not in benches:
            benches[key] = Bench(tmp_path_factory.mktemp("checks"), _CONFIG, inputs), []
            benches[key][0].resources.sandbox = real_sandbox()
        bench, awards = benches[key]
        awards.append(f"a{len(awards) + 1}")
        written = bench.contents.add({p: text for p, text in files.items() if text is not None})
        product = Product(answer=answer, versions=revise({}, dict.fromkeys(files) | written, "a"))
        checks = tuple(map(Check.model_validate, checks))
        async with bench.work(worker(), "Do it.", awards[-1], checks=checks, **brief) as work:
            failures, runs = await run_checks(work, checks, product)
            tests = await changed_tests(work, product.versions)
        return "".join(failures), product.model_copy(
            update={"passed": runs, "changed_tests": tests}
        )

    return checked
