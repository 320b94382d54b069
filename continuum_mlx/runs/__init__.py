"""A run on disk: its format, and the migrations from earlier ones."""
