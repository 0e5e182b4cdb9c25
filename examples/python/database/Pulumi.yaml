name: database
description: A database whose disk outlives its VM.
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: venv
