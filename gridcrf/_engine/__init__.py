"""What the solvers are made of: compilation, threads, vectors, memory layout and messages."""
