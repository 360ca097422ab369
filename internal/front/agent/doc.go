// Package agent runs a whole coding agent confined, as its [Profile] says.
//
// The agent gets a home of its own in place of each directory that it keeps its files in. There, its state is
// a symlink to the real one, its settings are symlinks that it cannot write through, and the files that mix
// both or hold secrets are copies. Whatever else it leaves there is never read by an agent outside.
// What its tools and helpers write there is judged by the broker as a write to the real place.
//
//	cordon agent                             inside the agent's boundary
//
//	Home     makes the links and copies ───▶ the agent
//	keys     has the values, for the proxy     │ before each tool
//	                                           ▼
//	Server ◀── tool ─────────────────────── cordon-inside hook AGENT
//	  cuts the agent's edits into a record     │ rewrites a shell command to
//	                                           ▼
//	Server ◀── run or elevate, streams ──── cordon-inside hook run
//	  starts `cordon hook run`, which
//	  confines the command by itself
//
// Nothing that comes over that channel is trusted. It can narrow a run, and cannot widen or approve one.
package agent
