"""A trained model as its users see it: frames and seconds in, labels in their units out."""
