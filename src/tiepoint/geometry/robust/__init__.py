"""Robust fitting: sampling, local optimisation, the test against chance, and the kind of scene."""
