// Package opennebulasim simulates the XML-RPC API of an OpenNebula cloud, versions 5.12 to 7.x.
//
// It is meant to be as unhelpful as the real server: actions are queued and can be dropped, failed
// steps return silently to the old state, and some text is accepted and never stored.
//
// Make a [Cloud] with [New]. Reach it over a socket with [Cloud.Listen], in memory with
// [Cloud.Transport], or directly with [Cloud.Call]. Time is the only thing that drives it and it
// keeps no goroutine of its own, so inside a testing/synctest bubble an hour costs milliseconds.
package opennebulasim
