"""Looking into a board's replica, and damaging it."""


def digest(board):
    return board.replica.store.kernel.digest


def is_sound(board):
    """Whether every hash holds and no repair is open. Changes nothing."""
    return not board.replica.repairing and board.replica.store.kernel.verify()


def damage(boards, goal, *, checkpoint):
    """Flip stored bytes. False if there is nothing to damage."""
    board = boards.get(goal)
    return board is not None and board.replica.store.damage(checkpoint=checkpoint)
