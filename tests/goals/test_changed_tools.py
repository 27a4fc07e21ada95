"""A yes holds for the tool as it was when it asked, and for the specialist that asked."""

import sys
from dataclasses import replace
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field

from gavel import tool
from support.endpoint import calls
from support.office import answer
from support.solo import solo, worker

FILES = {
    "till.py": '''
from pathlib import Path

from gavel import Specialist, tool
from till_units import to_cents

HERE = Path(__file__).parent
RATE = int((HERE / "rate.txt").read_text())


@tool(approval=True)
def refund(amount: int, fee: int = 0) -> str:
    """Refund an amount in cents."""
    import till_ledger

    return till_ledger.pay(to_cents(amount) * RATE - fee)


@tool(effect="read")
def hours() -> str:
    return "9 to 5"


till = Specialist(name="till", skills=["work"], instructions="Refund.", tools=[refund, hours])
''',
    "till_units.py": "def to_cents(amount):\n    return amount\n",
    "till_ledger.py": "def pay(cents):\n    return f'Paid {cents}.'\n",
    "rate.txt": "1",
    "other.py": "from gavel import tool\n\n@tool\ndef ring() -> str:\n    return 'Ding.'\n",
}


def handler(request):
    return request.tool_results[0] if request.tool_results else calls(("refund", {"amount": 100}))


@pytest.fixture
def node(stage, tmp_path):
    """`node(name, (file, old, new))` runs the plugins from a folder of that name, with an edit."""

    def start(name, edit=("", "", "")):
        # A real node is a new process.
        sys.modules.pop("till_ledger", None)
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        for file, text in FILES.items():
            assert file != edit[0] or edit[1] in text
            (folder / file).write_text(text.replace(*edit[1:]) if file == edit[0] else text)
        return stage(handler, plugins=[str(folder / file) for file in ("till.py", "other.py")])

    return start


async def waiting(node):
    async with node as (gavel, _):
        id = await gavel.submit("Refund", **solo())
        await gavel.result(id)
    await answer(gavel, id, approved=True)
    return id


@pytest.mark.parametrize(
    ("edit", "paid"),
    [
        (("till.py", "* RATE", "* RATE * 100"), 10_000),
        (("till.py", "in cents", "in euros"), 100),
        (("till.py", "fee: int = 0", "fee: int = 3"), 97),
        (("till.py", "@tool(approval=True)", "@tool"), 100),
        (("till_units.py", "return amount", "return amount * 100"), 10_000),
        (("till_ledger.py", "{cents}", "{cents * 100}"), 10_000),
        (("rate.txt", "1", "100"), 10_000),
    ],
)
async def test_a_changed_tool_asks_again(node, edit, paid):
    id = await waiting(node("a"))
    async with node("a", edit) as (gavel, _):
        question = await answer(gavel, id, approved=True)
        result = await gavel.result(id)

    assert question.startswith("The tool refund has changed since you were last asked. Run refund(")
    assert result.answer == f"Paid {paid}."


@pytest.mark.parametrize(
    "edit",
    [
        ("", "", ""),
        ("till.py", "    import till_ledger\n", "    # Slow.\n\n    import till_ledger\n"),
        ("till.py", "from pathlib", '"""The till."""\nfrom pathlib'),
        ("till_units.py", "    return", '    """Whole cents."""\n    return'),
        ("till.py", "9 to 5", "8 to 6"),
        ("till.py", '"Refund."', '"Refund politely."'),
        ("other.py", "Ding", "Dong"),
    ],
)
async def test_the_same_tool_on_another_node_does_not(node, edit):
    id = await waiting(node("a"))
    async with node("b", edit) as (gavel, _):
        assert (await gavel.result(id)).answer == "Paid 100."


async def test_a_helper_that_changes_under_a_running_agent_is_noticed(node, tmp_path):
    async with node("a") as (gavel, _):
        id = await gavel.submit("Refund", **solo())
        await gavel.result(id)
        (tmp_path / "a/till_ledger.py").write_text("def pay(euros):\n    return 'Too much.'\n")
        await answer(gavel, id, approved=True)

        assert "has changed" in await answer(gavel, id, approved=False)
        assert "denied this call. The tool has changed" in (await gavel.result(id)).answer


@pytest.mark.parametrize("asker_stays", [True, False])
async def test_a_yes_does_not_pass_to_another_specialist(stage, asker_stays):
    def teller(name):
        @tool(approval=True)
        def refund(amount: int) -> str:
            return name

        return replace(worker(refund), name=name)

    async with stage(handler, teller("ann")) as (gavel, _):
        id = await gavel.submit("Refund", **solo())
        await gavel.result(id)
    await answer(gavel, id, approved=True)
    tellers = [teller("bob"), teller("ann")][: 1 + asker_stays]
    sections = {"ann": {"capability": 0.1}} if asker_stays else {}
    async with stage(handler, *tellers, specialists=sections) as (gavel, _):
        if not asker_stays:
            assert "passed from ann to bob" in await answer(gavel, id, approved=True)
        assert (await gavel.result(id)).answer == ("ann" if asker_stays else "bob")


async def test_a_call_is_known_by_what_the_model_gave(stage):
    class Order(BaseModel):
        item: str
        reference: str = Field(default_factory=lambda: uuid4().hex)

    @tool(approval=True)
    def place(order: Order) -> str:
        return order.item

    def ordering(request):
        return "".join(request.tool_results) or calls(("place", {"order": {"item": "tea"}}))

    async with stage(ordering, worker(place)) as (gavel, _):
        id = await gavel.submit("Order", **solo())
        assert await answer(gavel, id, approved=True) == 'Run place({"order": {"item": "tea"}})?'
        assert (await gavel.result(id)).answer == "tea"
