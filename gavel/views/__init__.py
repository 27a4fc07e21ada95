"""What is stored, as commands, clients and the API show it."""
