"""A writer and a reader for each wire format."""
