"""From what a user wrote to settings and goals that are known to be sound."""
