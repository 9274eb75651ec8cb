"""Objects, their measurements, and scores against a reference."""
