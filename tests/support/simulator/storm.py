"""One seed's run: a storm, then calm, in which replicas must agree and every goal must end."""

import asyncio
from random import Random

from gavel.blackboard.kernel import content_hash
from gavel.protocols.board import Dot, Entry
from support.boards import damage, is_sound
from support.simulator import scenario
from support.simulator.network import Weather
from support.simulator.user import User
from support.simulator.world import World

_AGREE_SECONDS = 40
# The longest honest end: a swarm of 3 that kills its agents 5 times each, in each of 3 plans.
_END_SECONDS = 600
_TIDY_SECONDS = 15
_HARMS = {"crash": 3, "freeze": 2, "zombie": 2, "cut": 3, "corrupt": 3, "retire": 1, "all": 0.5}
_HARMS |= {"clock": 1}


class SeedFailed(AssertionError):
    pass


def simulate(seed, trace=None):
    """Returns the world as the run left it."""
    random = Random(f"staff {seed}")
    world = World(
        scenario.staff(random),
        seed=seed,
        slots=random.choice([1, 2, 8]),
        concurrency=random.choice([1, 3, 64]),
        trace=trace,
    )
    try:
        world.run(_story)
    except Exception as error:
        raise SeedFailed(
            f"Seed {seed} failed at {world.loop.now:.3f} s: {error!r}\n"
            f"Replay it: python benchmarks/simulate.py --seed {seed}"
        ) from error
    return world


async def _story(world):
    random = world.random
    world.weather = scenario.weather(random)
    world.restart_seconds = random.uniform(0.1, 3)
    world.pace_seconds = random.choice([0.005, 0.2, 0.5])
    users = [User(world, f"g{n}", scenario.goal(random)) for n in range(random.randint(1, 3))]
    attending = [asyncio.create_task(user.attend()) for user in users]
    calm_at, mean_gap_seconds = random.uniform(1, 12), random.uniform(0.5, 4)
    while (gap := random.expovariate(1 / mean_gap_seconds)) < calm_at - world.loop.now:
        await asyncio.sleep(gap)
        if all(task.done() for task in attending):
            break
        _harm(world)
    await asyncio.wait(attending, timeout=calm_at - world.loop.now)
    await _heal(world)
    await world.until(lambda: all(t.done() for t in attending), _END_SECONDS, "every goal ends")
    for task in attending:
        task.result()
    # A slow call may outlast the storm, and only its answer tells a leader that it is deposed.
    await asyncio.sleep(world.slow_until - world.loop.now)
    await world.until(lambda: not world.leftovers(), _TIDY_SECONDS, "nothing is left behind")
    world.referee.check_ending()


def _harm(world):
    random, processes = world.random, list(world.nodes)
    if not processes:
        return
    states = [books.state for books in world.referee.goals.values()]
    holders = {holding.awarded.agent for state in states for holding in state.holdings.values()}
    busy = [process for process in processes if process.name in holders]
    leaders = [process for process in processes if process is world.leader()]
    victim = random.choice(random.choice([processes, busy, leaders]) or processes)
    seconds = random.uniform(0.2, 9)
    match random.choices(list(_HARMS), list(_HARMS.values()))[0]:
        case "crash":
            world.crash(victim)
        case "freeze":
            world.freeze(victim, seconds)
        case "zombie":
            world.make_zombie(victim)
        case "cut":
            links = random.choice([["off_bus"], ["off_journal"], ["off_bus", "off_journal"]])
            for process in processes if random.random() < 0.15 else [victim]:
                world.cut_off(process, seconds, links)
        case "corrupt":
            _corrupt(world)
        case "retire":
            world.retire(victim)
        case "clock":
            world.step_clock(random.choice([-3600, 3600]))
        case "all":
            world.note("everything dies", "")
            for process in processes:
                world.crash(process)


def _corrupt(world):
    for name, boards in world.boards().items():
        for goal in boards.goals:
            checkpoint = world.random.random() < 0.5
            if world.random.random() < 0.3 and damage(boards, goal, checkpoint=checkpoint):
                world.note("damaged checkpoint" if checkpoint else "damaged replica", name)


def _make_stale(world):
    """All of a board's holders but one get another content for a dot, under a good hash.

    Yields that one's board.
    """
    for boards in world.replicas().values():
        stores = {name: board.replica.store for name, board in boards.items()}
        held = [set(store.kernel.entries) for store in stores.values()]
        dots = sorted(set.intersection(*held)) if held else []
        if len(stores) > 2 and dots and all(is_sound(board) for board in boards.values()):
            healthy, *others = world.random.sample(list(stores), len(stores))
            entry = stores[healthy].kernel.entries[world.random.choice(dots)]
            content = (entry.dot, entry.key, entry.value, (Dot("gone", 1),))
            world.note("stale majority", f"all but {healthy}")
            for name in others:
                stores[name].overrule({entry.dot: Entry(*content, content_hash(*content))})
            yield boards[healthy]


async def _heal(world):
    """The model is held still meanwhile, or the goals would end and take their boards along."""
    world.weather = Weather()
    world.tell("CALM", "", "")
    await world.until(lambda: not any(p.frozen or p.off_bus or p.off_journal for p in world.nodes))
    world.model_gate.clear()
    _corrupt(world)
    referee = world.referee
    await world.until(lambda: not referee.disagreement(), _AGREE_SECONDS, "replicas agree")
    healthy = list(_make_stale(world))

    def is_settled():
        # Once the one healthy replica has gone, nothing shows that the others are stale.
        held = [board for boards in world.replicas().values() for board in boards.values()]
        return not referee.disagreement() or any(board not in held for board in healthy)

    await world.until(is_settled, _AGREE_SECONDS, "the journal prevails")
    world.compared = sum(
        len(boards) > 1 and any(board.replica.store.kernel.entries for board in boards.values())
        for boards in world.replicas().values()
    )
    world.model_gate.set()
