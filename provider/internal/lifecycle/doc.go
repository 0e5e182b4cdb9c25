// Package lifecycle is the engine that every resource of every platform runs on.
//
// An operation inspects the server, makes a [Plan] with a pure function, applies
// its first step and inspects again ([Converge]). All waiting goes through [Wait],
// all repeating through [Retry], and every change of power through [PowerOn] and
// [PowerOff]. The package knows neither Pulumi nor any vendor's API.
package lifecycle
