from gavel import Specialist, tool

TRACKING_CODES = {"Mira Okafor": "KX-4821", "Jon Berg": "KX-1377"}
CITIES = {"KX-4821": "Utrecht", "KX-1377": "Lyon"}


@tool(effect="read")
def find_order(customer: str) -> str:
    """Give the tracking code of a customer's order."""
    code = TRACKING_CODES.get(customer)
    return f"Tracking code: {code}" if code else "No such customer."


@tool(effect="read")
def track_parcel(tracking_code: str) -> str:
    """Say where the parcel with a tracking code is."""
    city = CITIES.get(tracking_code)
    return f"The parcel is in {city}." if city else "No such code. Find the order first."


tracer = Specialist(
    name="tracer",
    skills=["parcels"],
    instructions="You trace customers' parcels.",
    tools=[find_order, track_parcel],
)
