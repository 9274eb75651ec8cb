"""The matplotlib window of ``gridcrf segment``. It shows a `Painter`, which holds the logic."""
