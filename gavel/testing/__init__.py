"""Helpers for testing specialists and goals with no server and no model."""
