site_name: gentensor
site_dir: build/manual
strict: true
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false
extra_css: [manual.css]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/constructors.py, docs/fenced_examples.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_overloads: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tutorials: [tutorials/algebra.md, tutorials/network.md, tutorials/checking.md]
  - Tensors: [tensors.md, arrays.md, linalg.md, fft.md, sparse.md, gradients.md, precision.md, intervals.md, files.md]
  - Algebras: [catalogue.md, algebras.md, subspaces.md, checking.md, numba.md]
  - Networks: [networks.md, training.md, compiling.md]
  - Running: [support.md, devices.md, cuda.md, pytorch.md, libraries.md, migrating.md, performance.md, architecture.md]
  - Reference:
      - reference/tensors.md
      - reference/elementwise.md
      - reference/reductions.md
      - reference/gradients.md
      - reference/linalg.md
      - reference/catalogue.md
      - reference/algebras.md
      - reference/checking.md
      - reference/networks.md
      - reference/training.md
