"""Slides are made here and not by pandoc, which neither fits text to them nor draws charts."""
