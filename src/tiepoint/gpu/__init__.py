"""The default pipeline, SIFT and exact matching as Triton kernels. They need the `torch` extra.

Each module is the twin of the CPU module of its name, and takes its taps, grids and limits from there.
Tensors start with an axis for the images of a batch, and lists carry their lengths in tensors, so that
nothing waits for the host.
"""
