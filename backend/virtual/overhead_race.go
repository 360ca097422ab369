//go:build race

package virtual

// The race detector keeps several bytes of its own for each of the program's.
const (
	interpreterMemory = 1 << 30
	compilerMemory    = 4 << 30
)
