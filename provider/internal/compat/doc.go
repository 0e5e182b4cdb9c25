// Package compat holds the tests that keep stored formats readable: the keys of every record
// in state, the marks that the provider leaves on a server, and what release 0.1.0 left behind.
//
// The golden files in testdata have one fact a line, in any order. To add a key or a mark,
// add the line that the failing test prints. Never change or remove a line: state and servers
// that a release has written still hold it.
package compat
