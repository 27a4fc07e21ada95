"""Runs the production nodes on a virtual clock, under faults that a seed picks."""
