"""What the studies train and test, and how they are scored."""
