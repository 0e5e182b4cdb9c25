name: k3s
description: A three-node k3s cluster from a cloud image.
runtime: nodejs
