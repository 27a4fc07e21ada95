"""The researcher."""

from gavel.agents.specialist import Specialist
from gavel.agents.specialists.instructions import instructions

researcher = Specialist(
    name="researcher",
    skills=["research"],
    description="Finds facts in the input documents or on the web, and answers with cited findings.",
    instructions=instructions("researcher"),
    cites=True,
)
