//go:build !race

package virtual

// What the interpreter's process may hold beyond a run's limit: for its own code
// and Python's, and for the time that it takes to compile Python.
const (
	interpreterMemory = 192 << 20
	compilerMemory    = 1 << 30
)
