"""What the noise is like, and how that is estimated. `kinds.py` lists the noise models."""
