"""What is fixed to the frame, such as bars, labels and dust, and must not be painted over the scene."""
