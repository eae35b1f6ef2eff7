"""The CUDA back end: Jinja2 templates of header-free CUDA C++, run on a GPU or on the emulator."""
