name: first-vm
description: A VM cloned from a template, with its address as an output.
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: venv
