// Package input reads and names what users type: paths of inputs, sizes and durations, and the mistakes in them.
package input
