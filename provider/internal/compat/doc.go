// Package compat holds the tests that keep stored formats readable: the keys of every record
// in state, the marks that the provider leaves on a server, and what each release left behind.
//
// The golden files in testdata have one fact a line, in any order. To add a key or a mark,
// add the line that the failing test prints. Never change or remove a line: state and servers
// that a release has written still hold it.
//
// testdata/released holds the writes that each release sent in a few stories, and the state that it
// stored. The tests replay those writes on a new simulator, up to each point at which a run can be
// killed, and let today's provider finish. To record a new release, raise the version and run:
//
//	go test ./provider/internal/compat -run RecordThisRelease -release
package compat
