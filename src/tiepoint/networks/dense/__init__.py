"""Fully convolutional networks, which see whole images."""
