name: rolling-upgrade
description: Three VMs that take a new image one at a time, and keep their data.
runtime: nodejs
