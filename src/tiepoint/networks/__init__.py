"""PyTorch models. Importing any module here needs the `torch` extra."""
