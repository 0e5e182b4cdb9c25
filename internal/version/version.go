// Package version holds the one version of the plugin, the simulator and the SDKs.
package version

// Version is read by the Makefile too. After changing it, run `make generate`.
const Version = "0.2.0"
