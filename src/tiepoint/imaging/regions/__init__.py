"""The connected components of an image as its threshold rises."""
