"""Brings a goal's changes into the user's repository: its work tree, or a new branch."""
