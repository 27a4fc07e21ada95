"""A task's files, and which of a user's files may become them."""
