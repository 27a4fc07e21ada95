"""Gets a git repository from a user's disk, or from a request, into a goal."""
