"""Text tables as people save them: their cells, their columns and their times."""
