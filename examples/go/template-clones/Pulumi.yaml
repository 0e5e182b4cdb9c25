name: template-clones
description: A template built from a cloud image, and its linked clones.
runtime: go
