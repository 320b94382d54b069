"""The frozen front end for ordinary footage: what it looks like, and how things move in it."""
