//go:build !unix

package paths

// Owned is false only for a file that is known to be another user's.
func Owned(string) bool { return true }
