"""`gavel chaos`: strike real processes at work, then audit what they did. Private."""
