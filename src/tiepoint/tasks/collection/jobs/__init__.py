"""Running the jobs of a stage, on threads or on a cluster."""
