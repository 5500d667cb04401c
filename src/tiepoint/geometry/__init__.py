"""Two-view geometry: minimal solvers, the robust loop and the test against chance."""
