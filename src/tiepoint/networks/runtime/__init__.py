"""Loading and running trained networks. Only `architectures` imports PyTorch when it is imported."""
