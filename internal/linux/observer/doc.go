// Package observer keeps the record of a run on Linux: what was denied, what a grant
// would have to name, and which files changed.
//
// It only listens. Package broker answers the command's syscalls and tells a [Recorder] what it has decided,
// through methods that return nothing. So nothing is allowed because of what is recorded here.
package observer
