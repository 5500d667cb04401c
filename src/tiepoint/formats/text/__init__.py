"""Plain text: typed numbers, large tables, camera files and lists of pairs."""
