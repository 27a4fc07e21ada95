"""Model endpoints behind one small interface."""
