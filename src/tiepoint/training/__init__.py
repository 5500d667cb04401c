"""Training patch networks. It needs the `torch` extra; start at `train`."""
