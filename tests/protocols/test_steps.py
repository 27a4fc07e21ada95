from gavel.protocols.cost import Cost
from gavel.protocols.steps import Reserved, Settled, charged


def test_a_settlement_is_of_the_reservation_that_it_names():
    log = [
        Reserved(step="small", worst=Cost(0, 10)),
        Reserved(step="large", worst=Cost(0, 1000)),
        Settled(step="small", cost=Cost(0, 5)),
    ]
    assert charged(log) == (Cost(0, 1005), True)
    assert charged([*log, Settled(step="large", cost=Cost(0, 7))]) == (Cost(0, 12), False)
