"""What the sweeping solvers of a `GridCRF` share: its layout in stripes, and its terms."""
