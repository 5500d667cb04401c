"""How far a result may be from the truth: covariance, error propagation, rival poses and bounds."""
