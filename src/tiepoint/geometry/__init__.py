"""Two-view geometry: minimal solvers, LO-RANSAC and the a-contrario test."""
