"""The built-in specialists."""
