"""The store: an SQLite file of finished jobs, and the collection that it shows."""
