"""Image files. `opening.open_image` is the one way in, and `writing.write_image` the one way out."""
