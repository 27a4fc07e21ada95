"""A goal in, a checked deliverable out."""
