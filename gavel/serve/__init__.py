"""`gavel serve`, on an existing Ray cluster and NATS."""
