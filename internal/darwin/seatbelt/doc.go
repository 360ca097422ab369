// Package seatbelt turns rules into a profile for macOS's sandbox, and what that
// sandbox logs into denials. It starts no process, so all of it is tested on Linux.
package seatbelt
