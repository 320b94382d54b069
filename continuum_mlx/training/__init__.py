"""The training loop, runs on disk and evaluation."""
