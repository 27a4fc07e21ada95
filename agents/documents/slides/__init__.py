"""PowerPoint decks, slide by slide, with their speaker notes and comments."""

from gavel.agents.documents.slides.deck import read_slides

__all__ = ["read_slides"]
