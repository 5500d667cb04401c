"""Networks that see one patch, or a pair of them."""
