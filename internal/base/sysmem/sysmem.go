// Package sysmem reads the size of the host's memory.
package sysmem

// Total returns the size of the host's memory in bytes. It is zero where
// that is unknown, and on systems where Cordon cannot limit memory.
func Total() int64 { return total() }
