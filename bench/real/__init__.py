"""The studies on real recordings that protocol/REAL.md registers."""
