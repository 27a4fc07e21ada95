"""Putting the nodes on Ray."""
