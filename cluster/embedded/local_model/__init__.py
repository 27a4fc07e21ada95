"""The open model that Gavel serves when no endpoint is configured."""
