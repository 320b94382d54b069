"""Timing, and the peers that the package is timed beside."""
