"""Tables of clips and labels, and the frames that their rows use."""
