"""The files of tiepoint's own results: NumPy archives, JSON, CSV and PLY."""
