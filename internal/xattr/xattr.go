// Package xattr carries a file's extended attributes, with its POSIX ACLs, to the file that replaces it.
package xattr

// A Set has the values by name. It is nil if they could not be read, and empty for a file that has none.
type Set map[string][]byte
