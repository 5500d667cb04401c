"""The catalogue of methods, and the calls that chain them."""
