"""The byte pyramid and the sampling patterns that the binary methods read."""
