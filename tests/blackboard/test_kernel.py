import random

import pytest

from gavel.blackboard.context import Context
from gavel.blackboard.kernel import Kernel, intact
from gavel.protocols.board import Delta, Dot, Write
from gavel.protocols.codec import Codec

KEYS = ("register", "set")


def write(kernel, writer, *writes):
    first = Dot(writer, kernel.context.clock.get(writer, 0) + 1)
    delta = kernel.draft(first, [Write(*each) for each in writes])
    kernel.merge(delta.entries)
    return delta.entries


def values(kernel, key):
    return [entry.value for entry in kernel.live(key)]


def observable(kernel):
    return kernel.digest, kernel.context, [kernel.live(key) for key in KEYS]


def joined(*kernels):
    return Kernel(entry for kernel in kernels for entry in kernel.entries.values())


def random_write(rng):
    operation = rng.choice(["assign", "add", "add", "remove"])
    return Write(operation, KEYS[operation != "assign"], rng.choice([b"", b"x", b"y", b"z"]))


class Model:
    """Every write with all that its writer knew. A value lasts until a later write ends it."""

    def __init__(self):
        self.writes = {}

    def read(self, known, key):
        def ends(later, dot):
            ender, past = self.writes[later]
            same = ender.operation == "remove" and ender.value == self.writes[dot][0].value
            return dot in past and ender.key == key and (same or ender.operation == "assign")

        return [
            each.value
            for dot in sorted(known)
            if (each := self.writes[dot][0]).key == key and each.operation != "remove"
            if not any(ends(later, dot) for later in known)
        ]


def random_history(seed):
    """Three replicas write and take each other's states, and match the model at every step."""
    rng, model = random.Random(seed), Model()
    kernels, known = [Kernel() for _ in range(3)], [set() for _ in range(3)]
    for _ in range(30):
        here, there = rng.sample(range(3), 2)
        if rng.random() < 0.6:
            writes = [random_write(rng) for _ in range(rng.randint(1, 3))]
            for each, entry in zip(writes, write(kernels[here], f"w{here}", *writes), strict=True):
                model.writes[entry.dot] = each, set(known[here])
                known[here].add(entry.dot)
        else:
            kernels[here].merge(kernels[there].entries.values())
            known[here] |= known[there]
        for key in KEYS:
            assert values(kernels[here], key) == model.read(known[here], key), seed
    return rng, model, kernels


def test_random_histories_match_the_model_in_any_order_of_delivery():
    for seed in range(100):
        rng, model, kernels = random_history(seed)
        whole = joined(*kernels)
        entries = list(whole.entries.values()) * 2
        rng.shuffle(entries)
        shuffled = Kernel()
        for entry in entries:
            assert shuffled.merge([entry]) == []
        assert observable(shuffled) == observable(whole), seed
        assert shuffled.verify()
        for key in KEYS:
            assert values(shuffled, key) == model.read(model.writes, key), seed


def test_merge_is_commutative_associative_and_idempotent():
    for seed in range(30):
        a, b, c = random_history(seed)[2]
        assert observable(joined(a, b)) == observable(joined(b, a))
        assert observable(joined(joined(a, b), c)) == observable(joined(a, joined(b, c)))
        assert observable(joined(a, a)) == observable(a)


def test_concurrent_assignments_both_stay_until_one_that_saw_both():
    a, b = Kernel(), Kernel()
    write(a, "a", ("assign", "register", b"1"))
    a.merge(write(b, "b", ("assign", "register", b"2")))
    assert values(a, "register") == [b"1", b"2"]
    write(a, "a", ("assign", "register", b"3"))
    assert values(a, "register") == [b"3"]


def test_an_add_outlives_a_removal_that_did_not_see_it():
    a, b = Kernel(), Kernel()
    b.merge(write(a, "a", ("add", "set", b"x")))
    removal = write(b, "b", ("remove", "set", b"x"))
    write(a, "a", ("add", "set", b"x"))
    a.merge(removal)
    assert (values(a, "set"), values(b, "set")) == ([b"x"], [])


def test_a_replaced_dot_that_never_arrived_is_still_missing():
    source = Kernel()
    first, second, third = (write(source, w, ("assign", "register", w.encode())) for w in "abc")
    gapped = Kernel(first + third)
    assert second[0].dot not in gapped.context
    gapped.merge(second)
    assert observable(gapped) == observable(source)


def test_early_dots_fold_into_the_clock():
    context = Context()
    for counter in (3, 2, 5):
        context.add(Dot("w", counter))
    assert Dot("w", 1) not in context
    context.add(Dot("w", 1))
    assert context == Context({"w": 3}, {Dot("w", 5)})


def test_a_draft_takes_a_dot_for_each_write_changes_nothing_and_survives_the_wire():
    kernel, codec = Kernel(), Codec(Delta)
    delta = kernel.draft(Dot("w", 4), [Write("add", "k", b"\xff"), Write("remove", "k", b"\xff")])
    assert delta.dots == (Dot("w", 4), Dot("w", 5))
    assert not kernel.entries
    assert codec.decode(codec.encode(delta)) == delta
    with pytest.raises(ValueError, match="from 1"):
        kernel.draft(Dot("w", 0), [])


@pytest.mark.parametrize(
    "change", [{"dot": Dot("w", 2)}, {"key": "j"}, {"value": None}, {"replaces": (Dot("v", 1),)}]
)
def test_the_hash_covers_every_field(change):
    (entry,) = write(Kernel(), "w", ("add", "k", b""))
    assert intact(entry)
    assert not intact(entry._replace(**change))
