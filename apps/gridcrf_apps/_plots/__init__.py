"""Figures, and images as a screen can show them."""
