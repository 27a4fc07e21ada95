"""How one award is worked on. Private to Gavel."""
