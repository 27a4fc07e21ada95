"""The specialists that every Gavel has."""

from gavel.agents.specialists.coder import coder
from gavel.agents.specialists.critic import critic
from gavel.agents.specialists.planner import planner
from gavel.agents.specialists.researcher import researcher
from gavel.agents.specialists.writer import writer

BUILT_IN = (planner, researcher, coder, writer, critic)
