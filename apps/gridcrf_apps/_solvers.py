"""The solvers' names, spelled out because importing the solvers imports Numba.

A test compares this list with the library's.
"""

SOLVER_NAMES = ("icm", "gibbs", "mean-field", "sum-product", "max-product", "trws", "graph-cut")
