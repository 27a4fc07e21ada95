"""`gavel.connect()`: acting on goals, in this home or behind a URL."""
