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
    - id: gridcrf.read
      title: Read an image with its scale, or a mask
      python_name: gridcrf_apps._gui.napari.reader:get_reader
  readers:
    - command: gridcrf.read
      accepts_directories: true
      filename_patterns: [
        "*.png", "*.jpg", "*.jpeg", "*.webp", "*.avif", "*.heic", "*.heif", "*.hif", "*.dcm",
        "*.dicom", "*.ima", "*.bmp", "*.gif", "*.pnm", "*.pbm", "*.pgm", "*.ppm", "*.pfm",
        "*.tif", "*.tiff", "*.npy", "*.npz", "*.nii", "*.nii.gz", "*.zarr", "*.dng", "*.nef",
        "*.nrw", "*.cr2", "*.cr3", "*.crw", "*.arw", "*.sr2", "*.srf", "*.raf", "*.orf",
        "*.rw2", "*.pef", "*.srw", "*.3fr", "*.iiq"
      ]
  widgets:
    - command: gridcrf.denoise
      display_name: Denoise
    - command: gridcrf.paint
      display_name: Paint
    - command: gridcrf.refine
      display_name: Refine
