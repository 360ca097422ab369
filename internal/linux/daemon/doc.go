// Package daemon is the process behind a lasting sandbox, and its client.
//
// The daemon holds the sandbox's shared namespaces and the boundaries of all its runs, as their processes
// must be watched over after their callers have gone. It is the caller's own binary, started again
// as cordon-sandbox, which this package takes over before main runs.
//
// A resumable sandbox also has a definition on file, from which a run starts a new daemon if there is none.
//
// A caller connects to the daemon's socket once for each request. One who hangs up without a word
// says that a run is about to come. A run keeps its connection:
//
//	caller (Remote)                  daemon (run)
//
//	Build     ── build + streams ──▶ build the boundary
//	         ◀── reply + terminal ─
//	Start     ── start ────────────▶ start the command
//	Signal    ── signal ───────────▶
//	         ◀── ask, withdraw ────  a syscall waits for a person
//	          ── answer ───────────▶
//	         ◀── activity ─────────  denials and connections so far
//	Events   ◀── stopped, ended ───
//	Report    ── report, hurry ────▶
//	         ◀── reply ────────────  the result, which comes unasked unless the run can ask
//	HandOver  ── hand-over + pipes ▶ it goes on as a background run
//	         ◀── reply ────────────
package daemon
