// Package early starts a run's sandbox while the rest of the program is still
// being initialised, when a second core would be idle. It imports little, so that it comes first.
package early
