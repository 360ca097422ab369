// Package initproc is the first process of a sandbox, and the handle by
// which its parent drives it.
//
// The parent starts its own binary again inside new namespaces. This package
// takes that process over while it is being initialised, so the program's main
// never runs there. It imports little, so that it is initialised early.
//
// In a lasting sandbox the first process is a [Commons], which only holds the
// namespaces. It starts a lodger for each run, which does the rest from beside it.
package initproc
