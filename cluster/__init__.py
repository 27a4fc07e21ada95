"""Everything that touches NATS, Ray or another process. Private to Gavel."""
