"""Copying the whole store to a file while goals run, and loading such a file."""
