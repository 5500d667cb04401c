"""Trained patch networks. `model` loads and runs them; the PyTorch models need the `torch` extra."""
