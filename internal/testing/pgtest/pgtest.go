// Package pgtest starts a PostgreSQL server of a test's own, on Linux.
package pgtest
