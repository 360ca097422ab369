// Package cgroup limits a run with a cgroup v2 of its own, on Linux.
//
// A cgroup that holds processes cannot share out memory, and the caller is never
// moved. So the caller must be in a leaf of the cgroup that was delegated to it,
// and runs go beside that leaf:
//
//	agent.service        delegated
//	  main               the caller, and each run's supervisor
//	  cordon-run-…       one command and all that it starts
package cgroup
