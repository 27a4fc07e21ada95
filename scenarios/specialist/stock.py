from gavel import Specialist, tool

SHELVES = {"bolts": 1840, "hinges": 372, "brackets": 95}


@tool(effect="read")
def count_stock(item: str) -> str:
    """Say how many of an item are in stock."""
    return f"In stock: {SHELVES[item]}" if item in SHELVES else f"Items: {', '.join(SHELVES)}"


clerk = Specialist(
    name="clerk", skills=["stock"], instructions="You report the stock.", tools=[count_stock]
)
