"""A plugin whose one tool asks first."""

from gavel import Specialist, tool

sent = []


@tool(effect="once", approval=True)
def send(to: str) -> str:
    """Send the letter."""
    sent.append(to)
    return f"Sent to {to}."


clerk = Specialist(name="clerk", skills=["post"], instructions="Post.", tools=[send])
