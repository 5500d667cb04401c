"""The Triton kernels of each stage of extraction."""
