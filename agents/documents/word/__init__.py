"""Word documents as their pages show them, with tracked changes as if accepted."""

from gavel.agents.documents.word.document import read_word

__all__ = ["read_word"]
