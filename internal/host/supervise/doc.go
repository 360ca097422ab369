// Package supervise follows a command on a Unix host from its start to its end: its
// signals, its timeout and its grace, and the status that they come to.
package supervise
