"""Files as people save them, read into passages that can be cited."""
