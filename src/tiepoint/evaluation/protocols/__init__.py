"""Running the methods under test on a data set."""
