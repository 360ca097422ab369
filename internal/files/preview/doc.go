// Package preview runs a command on a view of the workspace, and keeps what it changed there
// in a [filetree.Journal], which can make that real and take it back, whole or not at all.
//
//	View    what the command has in place of the workspace    view.go, collect.go, finish.go
//	Store   the previews that are kept, and orders for them   store.go, apply.go, diff.go
//
// The store takes the same orders for the runs that package undo has saved: see saved.go and span.go.
//
// It follows no symlink in the workspace or the view, and reads nothing that is hidden.
package preview
