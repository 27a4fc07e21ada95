"""Search over passages, and what goals remember."""
