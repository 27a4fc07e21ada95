"""The help that only a small model needs."""
