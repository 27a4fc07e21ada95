"""Markdown rendered as the file that a user asked for. `formats.render` is the way in."""
