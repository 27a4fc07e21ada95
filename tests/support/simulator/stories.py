"""For tests that tell one story, with no random fault."""

from functools import wraps

from support.simulator.world import World


def story(*staff, **options):
    """Makes a test of `async def test(world)`. The referee watches throughout."""

    def decorate(tell):
        @wraps(tell)
        def test():
            World(staff, **options).run(tell)

        del test.__wrapped__
        return test

    return decorate


def task(id, script="", *needs, skill="think"):
    return {"id": id, "skill": skill, "do": f"{id} {script}", "needs": needs}


async def rest(world, goal="g"):
    await world.until(lambda: world.at_rest(goal), 120)


def holder(world, state):
    """The process that holds the goal's first open award."""
    agent = next(iter(state.holdings.values())).awarded.agent
    return next(process for process in world.nodes if process.name == agent)
