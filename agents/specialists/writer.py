"""The writer."""

from gavel.agents.specialist import Specialist
from gavel.agents.specialists.instructions import instructions

writer = Specialist(
    name="writer",
    skills=["write"],
    description="Writes prose, as an answer or as files, from earlier tasks' findings.",
    instructions=instructions("writer"),
    cites=True,
)
