"""Real and fake parts that tests share."""
