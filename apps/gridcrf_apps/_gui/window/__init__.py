"""The window of ``gridcrf segment``, in Tk. Saving and going through a folder need no toolkit."""
