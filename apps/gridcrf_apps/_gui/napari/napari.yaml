name: gridcrf
display_name: gridcrf
categories: [Annotation, Image Processing, Measurement, Segmentation]
contributions:
  commands:
    - id: gridcrf.denoise
      title: Denoise a layer
      python_name: gridcrf_apps._gui.napari.denoising:Denoise
    - id: gridcrf.paint
      title: Segment from strokes
      python_name: gridcrf_apps._gui.napari.painting:Paint
    - id: gridcrf.refine
      title: Refine probabilities or labels
      python_name: gridcrf_apps._gui.napari.refining:Refine
  widgets:
    - command: gridcrf.denoise
      display_name: Denoise
    - command: gridcrf.paint
      display_name: Paint
    - command: gridcrf.refine
      display_name: Refine
