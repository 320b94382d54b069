"""The kinds of file that hold frames."""
