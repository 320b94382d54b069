"""Encoders, the SSM block, the arms and streaming."""
