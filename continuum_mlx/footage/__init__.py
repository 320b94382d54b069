"""Clips with their real clocks, timestamp files and manifests."""
