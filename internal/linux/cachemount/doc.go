// Package cachemount gives all overlapping runs of a workspace the same overlay of a tool cache, on Linux.
//
// Two overlays with one upper directory do not see each other's changes or locks, so only the first run
// mounts one. Later runs clone that mount out of the mount namespace of any run that has it:
//
//	run A: lock the directory exclusively → its first process mounts → write an offer, keep a shared lock
//	run B: take a shared lock → read A's offer → open A's descriptors in /proc → clone the mount
//	       → its first process attaches the clone → write an offer of its own
//
// A does nothing for B, so it may be stopped, and the overlay lasts until the last run has ended.
// The offers are in the state directory and the descriptors in the host's /proc. A command sees neither.
package cachemount
