"""How a claim is held against its sources. All of it is pure."""
