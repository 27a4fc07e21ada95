"""The `gavel` command."""
