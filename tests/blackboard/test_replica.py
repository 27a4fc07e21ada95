import random

import pytest

from gavel.blackboard.kernel import Kernel
from gavel.blackboard.replica import Replica
from gavel.protocols.board import Dot, Write
from gavel.protocols.gossip import GOSSIP, Beacon, Pull, Push


class Network:
    """Replicas on a bus that may lose, repeat and reorder, with a journal that may be blocked."""

    def __init__(self, holders, writes=0, seed=0):
        self.now, self.rng, self.loss = 0.0, random.Random(seed), 0.0
        self.journal, self.blocked, self.cut_off = [], False, set()
        self.incidents, self.sent = [], []
        self.replicas = {name: Replica(name, 0.0, catch_up=False) for name in holders}
        for replica in self.replicas.values():
            replica.greet(0.0)
        self.settle()
        for _ in range(writes):
            self.write(holders[0])

    def write(self, holder, operation="add"):
        number, replica = len(self.journal), self.replicas[holder]
        writes = [Write(operation, "k", b"%03d" % number)]
        delta = replica.store.kernel.draft(Dot(f"w{number:03}", 1), writes)
        self.journal.append(delta)
        replica.merge(delta.entries, self.now)
        self.deliver(holder, None, Push(sender=holder, entries=delta.entries))
        self.settle()

    def deliver(self, sender, to, message):
        self.sent.append(message)
        for name in [to] if to else self.rng.sample(list(self.replicas), len(self.replicas)):
            for _ in range(1 + (self.rng.random() < self.loss)):
                if not {sender, name} & self.cut_off and self.rng.random() >= self.loss:
                    self.replicas[name].receive(GOSSIP.decode(GOSSIP.encode(message)), self.now)

    def settle(self):
        while busy := [(r, e) for r in self.replicas.values() if (e := r.take_effects())]:
            for replica, effects in busy:
                for to, message in effects.sends:
                    self.deliver(replica.holder, to, message)
                if effects.rebuild is not None and not self.blocked:
                    replica.rebuild(effects.rebuild, self.journal, self.now)
                self.incidents += effects.incidents

    def run(self, seconds):
        for _ in range(int(seconds * 4)):
            self.now += 0.25
            for replica in self.replicas.values():
                replica.tick(self.now)
            self.settle()

    def damage(self, holder, checkpoint=False):
        assert self.replicas[holder].store.damage(checkpoint=checkpoint)

    def forge(self, holder, value=b"forged"):
        """Wrong content under a good hash, which only a comparison can find."""
        delta = Kernel().draft(Dot("w000", 1), [Write("add", "k", value)])
        self.replicas[holder].store.overrule({entry.dot: entry for entry in delta.entries})

    def read(self, holder):
        return self.replicas[holder].read("k", self.now)

    def mended(self):
        return [(incident.holder, incident.repaired_by) for incident in self.incidents]

    def agrees(self):
        truth = Kernel(entry for delta in self.journal for entry in delta.entries)
        return all(
            r.store.kernel.entries == truth.entries and r.store.kernel.verify() and not r.repairing
            for r in self.replicas.values()
        )


def test_a_read_finds_damage_rolls_back_and_a_quorum_mends_it_with_the_journal_blocked():
    net = Network("abc", writes=11)
    net.blocked = True
    net.damage("b")
    assert net.read("b") == net.read("a")[:-1]
    net.settle()
    (incident,) = net.incidents
    assert (incident.rolled_back_to, incident.bad_checkpoints) == (8, 0)
    assert (incident.repaired_by, incident.voters) == ("quorum", ("a", "c"))
    assert net.agrees()


def test_a_bad_checkpoint_is_passed_over_for_the_one_before():
    net = Network("abc", writes=11)
    net.damage("b", checkpoint=True)
    net.run(2)
    assert [(i.rolled_back_to, i.bad_checkpoints) for i in net.incidents] == [(4, 1)]
    assert net.agrees()


def test_a_checkpoint_taken_after_the_damage_does_not_verify():
    net = Network("abc", writes=7)
    net.damage("b")
    net.write("a")
    net.run(2)
    assert [(i.rolled_back_to, i.bad_checkpoints) for i in net.incidents] == [(4, 1)]
    assert net.agrees()


def test_the_scrub_works_through_a_large_board_a_little_at_a_time():
    net = Network("a", writes=100)
    net.damage("a")
    net.run(2)
    assert not net.incidents
    net.run(3)
    assert net.mended() == [("a", "journal")]


def test_one_peer_is_no_majority_so_the_repair_waits_for_the_journal():
    net = Network("ab", writes=3)
    net.blocked = True
    net.damage("b")
    net.run(20)
    assert net.replicas["b"].repairing and not net.incidents
    net.blocked = False
    net.run(10)
    assert net.mended() == [("b", "journal")] and net.agrees()


def test_with_no_majority_in_time_the_journal_decides():
    net = Network("abcde", writes=3)
    net.cut_off = {"d", "e"}
    net.damage("b")
    net.run(3)
    assert net.mended() == [("b", "journal")]


def test_voters_who_disagree_are_not_guessed_between():
    net = Network("abc", writes=3)
    net.forge("c")
    net.damage("b")
    net.read("b")
    net.settle()
    assert net.mended() == [("b", "journal")]
    assert net.read("b") == net.read("a")


def test_an_entry_that_no_peer_has_comes_back_from_the_journal():
    net = Network("abc", writes=2)
    net.cut_off = {"b"}
    net.write("b")
    net.cut_off = set()
    net.damage("b")
    net.run(10)
    assert net.mended() == [("b", "journal")] and net.agrees()


@pytest.mark.parametrize(("holders", "by"), [("ab", "journal"), ("abc", "quorum")])
def test_well_hashed_wrong_content_is_overruled_and_harms_no_healthy_replica(holders, by):
    net = Network(holders, writes=5)
    net.blocked = by == "quorum"
    healthy = net.replicas["a"].store.kernel
    net.forge("b")
    net.run(10)
    assert net.mended() == [("b", by)] and net.agrees()
    assert net.replicas["a"].store.kernel is healthy


def test_two_replicas_that_contradict_each_other_change_nothing_without_the_journal():
    net = Network("ab", writes=1)
    net.blocked = True
    net.forge("b")
    net.run(30)
    assert (net.read("a"), net.read("b"), net.incidents) == ([b"000"], [b"forged"], [])


def test_a_damaged_digest_and_a_damaged_clock_are_found():
    net = Network("abcde", writes=5)
    net.replicas["b"].store.kernel.folded_hashes ^= 1
    net.replicas["c"].store.kernel.context.clock["w002"] = 0
    net.run(10)
    assert sorted(net.mended()) == [("b", "quorum"), ("c", "quorum")] and net.agrees()


def test_a_bad_hash_on_arrival_is_refused_and_sends_its_sender_to_repair():
    net = Network("abc", writes=3)
    net.damage("b")
    net.deliver(
        "b", None, Push(sender="b", entries=(*net.replicas["b"].store.kernel.entries.values(),))
    )
    net.settle()
    assert net.mended() == [("b", "quorum")] and net.agrees()


def test_a_replica_that_is_behind_pulls_only_what_it_lacks_and_then_all_go_quiet():
    net = Network("abc", writes=20)
    net.cut_off = {"c"}
    net.write("a")
    net.cut_off, net.sent = set(), []
    net.run(2)
    assert net.agrees() and not net.incidents
    assert [m.sender for m in net.sent if isinstance(m, Pull)] == ["c"]
    assert [len(m.entries) for m in net.sent if isinstance(m, Push)] == [1]
    net.sent = []
    net.run(60)
    assert [type(m) for m in net.sent] == [Beacon] * 36


def test_random_loss_partition_and_damage_heal_and_no_read_is_ever_wrong():
    for seed in range(60):
        rng = random.Random(seed)
        holders = "abcde"[: rng.randint(1, 5)]
        net = Network(holders, writes=1, seed=seed)
        net.loss, struck = rng.uniform(0, 0.5), set()
        for _ in range(30):
            holder, roll = rng.choice(holders), rng.random()
            if roll < 0.5:
                net.write(holder, rng.choice(["add", "add", "assign"]))
            elif roll < 0.65:
                net.replicas[holder].store.damage(checkpoint=rng.random() < 0.5)
                struck.add(holder)
            elif roll < 0.75:
                net.cut_off, net.blocked = {rng.choice(holders)}, rng.random() < 0.5
            net.run(rng.choice([0, 0.25, 2]))
            written = {delta.entries[0].value for delta in net.journal}
            assert set(net.read(rng.choice(holders))) <= written, seed
        net.loss, net.cut_off, net.blocked = 0, set(), False
        net.run(30)
        assert net.agrees(), seed
        assert {incident.holder for incident in net.incidents} <= struck, seed


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize("stale", ["ab", "bc"])
def test_a_stale_majority_gives_way_to_the_journal(stale, damaged):
    net = Network("abc", writes=1)
    (healthy,) = set("abc") - set(stale)
    for holder in stale:
        net.forge(holder)
    if damaged:
        net.damage(healthy, checkpoint=True)
    net.run(20)
    assert [net.read(holder) for holder in "abc"] == [[b"000"]] * 3 and net.agrees()


def test_no_vote_overrules_what_a_replica_has_from_a_step_log():
    net = Network("abc", writes=0)
    net.write("a")
    net.blocked = True
    net.forge("b")
    net.forge("c")
    net.run(20)
    assert net.read("a") == [b"000"]
