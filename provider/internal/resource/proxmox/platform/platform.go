package platform

const Module = "proxmox"

// Platform puts the shared enums in this module.
type Platform struct{}

// Module is the middle part of this platform's tokens.
func (Platform) Module() string { return Module }
