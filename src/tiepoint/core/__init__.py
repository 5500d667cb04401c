"""The values that every layer passes around, and the one error type."""
