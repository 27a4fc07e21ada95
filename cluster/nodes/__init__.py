"""The shells around the coordinator and the agents, and what keeps them running."""
