// Package livetest holds lifecycle tests that know a platform only through the provider and plain API calls.
// They run on the simulators, or on a real server that the VIRT_LIVE_* variables name. See docs/testing.md.
package livetest
