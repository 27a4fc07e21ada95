"""The servers that Gavel starts by itself on one machine."""
