// Package tripwire tells the broker of the reads that could be denied, so that a stat or a walk need not wait for it.
//
// A sandbox's root directory and the covers of its hidden places are one small FUSE file system, which the
// init process serves. It holds no file of the host, so no answer and no failure can reveal one.
// The kernel remembers what it is told, and asks only when a command does one of these:
//
//	opens a cover, or looks for a name in one     a hidden or unlisted place
//	passes through a gate                         /tmp and /dev, where the host has other files than the sandbox
//	examines the root directory                   the broker gives it the host's device number
//	opens or examines a masked file               the broker supplies the copy
//
// The server then reads the caller's syscall from /proc, and the broker judges it as if the listener had sent it:
//
//	thread                   server (init process)             broker (parent)
//	stat("~/.ssh/id") ─────▶ lookup: answers with a decoy
//	examines the decoy ────▶ reads the syscall ── Trip ──────▶ judges it, and reports or holds it
//	fails ◀───────────────── replies ◀─────────── errno ──────
//
// # Decoys
//
// While a lookup waits, the kernel keeps the directory and the name locked. Nothing could be mounted there for a
// grant, and the broker could not look at that name. So a missing name is answered at once, with a directory that
// is made up for this caller alone. Whatever the call does with it next waits with no lock that another needs.
// After a grant that request fails with ESTALE, and the kernel walks the path again.
//
// # No wait that SIGKILL cannot end
//
// Once a request has been read, its caller waits for the reply even if it is killed. Therefore the server never
// waits for the broker or for a file, and replies by itself to a caller that is dying. Only its thread has the device
// open, so the kernel ends all requests when the init process ends, also those of that process's other threads.
package tripwire
