"""One award in an agent's hands: the attempt, its loop and its recorded steps."""
