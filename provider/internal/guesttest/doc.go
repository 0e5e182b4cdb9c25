// Package guesttest boots a Debian guest under QEMU with the seeds that the provider makes, and checks
// it from inside. It runs only if VIRT_TEST_GUEST names the image, as `make test-guest` does.
package guesttest
