"""Who gets each task, and what is known of the bidders."""
