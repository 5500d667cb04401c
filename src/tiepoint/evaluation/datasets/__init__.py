"""The folder layouts of the standard data sets."""
