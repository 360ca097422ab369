// Package boundary builds one command's boundary on Linux, and watches over it while the command runs.
//
// It compiles the policy into a plan for the init process (package initproc), and starts the broker,
// its recorder and the network gateway beside it. boundary_linux.go has a run from top to bottom.
// What depends on the kind of namespaces is behind the interface in tier_linux.go.
package boundary
