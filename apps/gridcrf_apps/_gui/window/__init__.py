"""The window of ``gridcrf segment``, in Tk. `files`, `album` and `filing` need no toolkit."""
