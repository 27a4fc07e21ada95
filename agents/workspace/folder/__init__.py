"""The real folder in which a task's commands and tools work."""
