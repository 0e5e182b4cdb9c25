name: first-vm
description: A VM cloned from a template, with its address as an output.
runtime: go
