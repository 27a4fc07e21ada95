"""Searching the web and reading its pages."""

from gavel.agents.web.web import Web

__all__ = ["Web"]
