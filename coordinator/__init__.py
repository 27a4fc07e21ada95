"""Every decision about a goal: events and the time in, effects out. Private to Gavel."""
