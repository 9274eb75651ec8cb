"""A module or a package for each file format. `_registry.FORMATS` lists them."""
