// Package initproc is a sandbox's init process, and the handle by which its parent drives it.
//
// The parent starts its own binary again inside new namespaces. This package takes that process
// over while it is being initialised, so the program's main never runs there. It imports little,
// so that it is initialised early.
//
// # Processes
//
// The init process is the command's supervisor, in one of three roles:
//
//	with namespaces        without namespaces     in a lasting sandbox
//
//	cordon                 cordon                 cordon ··· socket ··· cordon-sandbox (daemon)
//	└ cordon-init (PID 1)  └ cordon-landlock                            └ cordon-holder (PID 1)
//	  └ command              └ command                                    └ cordon-run (one for each run)
//	                                                                        └ command
//
// A lasting sandbox without namespaces has no holder: its daemon starts a cordon-landlock for each run.
//
// "Parent" below is the process that has the [Sandbox]: cordon, or the daemon.
//
// # Messages
//
// Each message is a struct in messages_linux.go, sent over a SOCK_SEQPACKET pair. Those in
// brackets are sent only if the run has tool caches. A + marks descriptors that go along.
//
//	parent (Sandbox)                 init process                    launcher thread
//
//	Spawn        ── clone, exec ───▶ raise the loopback
//	[MountCaches ── cacheList + ───▶ make the overlays]
//	Build        ── Plan ──────────▶ mount and serve the tripwires
//	                                 start the launcher ───────────▶ capabilities, seccomp
//	                                 mount the view
//	[Held       ◀── overlaysHeld + ]
//	                                 open Landlock's rules ────────▶ enforce Landlock
//	Load         ── Command + ─────▶ chdir, open the streams
//	Ready       ◀── ready + ───────  (or setupFailed, at any step above)
//	Start        ── start ─────────▶ supervise ────────────────────▶ fork, execve
//
//	Signal       ── sendSignal ────▶ kill
//	Cover        ── cover ─────────▶ ┐
//	Rebind       ── rebind ────────▶ ├ change the mounts
//	ShowDevice   ── showDevice ────▶ │
//	Widen        ── widen ─────────▶ ┘
//	            ◀── reply ─────────
//	Stopped     ◀── stopped ───────  the command was suspended
//	Left        ◀── commandExited ─  in a lasting sandbox, while other processes remain
//	Done, Exit  ◀── allExited ─────  every process is gone
//
// The holder of a lasting sandbox's [SharedNamespaces] answers each request with a reply:
//
//	daemon                           holder
//
//	OpenShared   ── start ─────────▶ reply + the name server's and the relay's sockets
//	Spawn        ── spawnRun + ────▶ start a cordon-run, whose channel is the descriptor
//	Socket       ── makeSocket ────▶ reply + a TCP socket of the shared network
package initproc
