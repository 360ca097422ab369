// Package fleettest runs the built binaries as servers and workers on the loopback, on Linux.
package fleettest
