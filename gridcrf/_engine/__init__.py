"""Compiling, threads, vectors and stencils. Nothing here knows of a model."""
