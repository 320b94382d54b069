"""Synthetic episodes, capture schedules and resampling."""
