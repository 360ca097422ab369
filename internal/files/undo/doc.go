// Package undo saves what a run is about to change, and later turns that into a [filetree.Journal].
// Package preview shows, undoes and applies those, as it does its own.
//
//	While the command runs, a Saver does as little as it can:
//	  Saver       is told of each change before it happens         saver_linux.go, renames_linux.go
//	  names       follows the names, also through moves            names_linux.go
//	  contents    links or copies a file that is about to go       contents_linux.go
//	  log         has a few bytes for each name, and small files   log_linux.go
//	  survey      finds how the run has left those names           survey_linux.go
//	  Finish      logs the changes, with some new contents         finish_linux.go, newcontents_linux.go
//
//	When somebody first asks for a diff or an undo:
//	  Run.Load    hashes what was saved, and makes the journal     run.go, resolve_linux.go
//	  Compose     makes one set of changes of several runs'        compose.go
//	  Span        leaves alone what git or a build has use for     span.go, objects.go
//
// Backends whose changes come back as a list use foreign.go instead of a Saver.
// rebuildable.go has the rule for the directories that are not saved.
//
// It follows no symlink in the workspace.
package undo
