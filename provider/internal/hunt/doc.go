// Package hunt is a random test that looks for sequences of moves which lose data.
//
// A sequence edits programs, runs Pulumi's commands, kills them, and lets an operator and a
// second stack loose on the same simulator. The referee watches every request. Besides, a
// run that fails must name a remedy that works, and one that succeeds must leave what is declared.
package hunt
