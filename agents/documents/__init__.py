"""Files as people save them, read into passages that can be cited."""

from gavel.agents.documents.passages import read_passages
from gavel.agents.documents.text import UnreadableError, decode

__all__ = ["UnreadableError", "decode", "read_passages"]
