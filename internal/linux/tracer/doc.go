// Package tracer keeps signals from failing observed syscalls with EINTR.
//
// Before Linux 7.4, a call that waits for a seccomp listener can be interrupted
// until the listener has received it. If the signal's handler lacks SA_RESTART,
// the call fails, although stat or mkdir never fails that way outside.
//
// The tracer attaches with ptrace to each process that sets such a handler, and
// detaches when the process calls execve or a debugger wants it. That needs no
// syscall stops. A signal that interrupts an observed call takes these steps:
//
//	thread                  tracer                     broker
//	waits for the listener
//	stops for the signal -> holds the signal back
//	restarts the call ------------------------------>  receives the call
//	                        sends the signal again  <- Received
//	runs the call <----------------------------------  answers
//	stops for the signal -> restores its siginfo
//	runs the handler
//
// The call thus runs with the signal pending. As outside, it fails with EINTR
// only if it really blocks.
//
// In a sandbox with tripwires it has a second job. For the rare process whose reads those cannot name,
// it stops at every syscall and reports the ones that failed. See [Run.Watch].
// In the same way it reports the writes to a copy of a protected file, and can fail them. See [Run.OnWrite].
// And it stops a thread once after a stat of the root directory. See [Run.AfterCall].
//
// The boundary does not depend on any of this.
package tracer
