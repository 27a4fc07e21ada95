"""A goal's shared board: CRDTs, checkpoints and repair. Pure, and private to Gavel."""
