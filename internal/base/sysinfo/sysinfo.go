// Package sysinfo has the facts about the host that both the policy and the code that enforces it need.
// A sandbox's init process may link it, so it imports nothing but the syscall wrappers.
package sysinfo

// HarmlessDevices are the host's devices that every sandbox has.
var HarmlessDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// Memory returns the size of the host's memory in bytes. It is zero where
// that is unknown, and on systems where Cordon cannot limit memory.
func Memory() int64 { return memory() }
