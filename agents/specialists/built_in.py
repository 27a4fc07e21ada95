"""The specialists that every Gavel has."""

from gavel.agents.specialists.coder import coder
from gavel.agents.specialists.critic import critic
from gavel.agents.specialists.planner import planner
from gavel.agents.specialists.researcher import researcher
from gavel.agents.specialists.writer import writer
from gavel.agents.tools.tool import Tool

BUILT_IN = (planner, researcher, coder, writer, critic)
OPTIONAL_TOOLS: tuple[Tool, ...] = ()
"""Built-in tools that gavel.toml may name, though no built-in specialist lists them."""
