"""Reports: one HTML page that holds its own pictures, style and script."""
