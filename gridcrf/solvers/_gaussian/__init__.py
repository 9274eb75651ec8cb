"""The solvers of a `GaussianCRF`. All of them solve the linear system in `system.py`."""
