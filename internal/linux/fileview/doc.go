// Package fileview resolves paths as a sandboxed command sees them, from outside the sandbox.
// Where the sandbox hides a file, it finds the host's, so that a denial can name it.
//
// It only looks. Its types are for one goroutine at a time.
package fileview
