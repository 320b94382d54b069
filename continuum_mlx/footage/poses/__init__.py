"""The files of pose trackers."""
