"""Searching the web and reading its pages."""

from gavel.agents.web.results import Hit, Page
from gavel.agents.web.web import Web

__all__ = ["Hit", "Page", "Web"]
