name: containers
description: A fleet of containers, each described by one row.
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: venv
