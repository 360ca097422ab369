// Package fleet has tests that run a whole fleet on the loopback, and break it:
// PostgreSQL, NATS, and the built binaries as two servers and three workers.
package fleet
