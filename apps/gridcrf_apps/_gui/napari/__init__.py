"""The napari plugin: three dock widgets over the public API. `napari.yaml` lists them."""
