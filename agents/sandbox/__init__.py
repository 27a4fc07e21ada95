"""Runs generated code with no network, no secrets, only its task's folder, and caps."""
