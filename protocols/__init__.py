"""What Gavel's parts say to each other and store. Pure, and private to Gavel."""
