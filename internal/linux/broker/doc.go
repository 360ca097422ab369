// Package broker answers the syscalls that a sandbox's filter sends to its listener. It does what
// must be done for the boundary to hold, or for an allowed call to work: it guards protected names,
// vets git's config and checkouts, hands connections to the gateway, holds blocked calls while
// a person decides, and makes the calls that mounts or Landlock cannot allow.
//
// # The rule for answers
//
// A path in the command's memory can change after it is read. So the broker only lets the
// kernel decide a call, fails it, or does the work itself on its own copy of the arguments.
//
// What is denied or changed goes to a [Reporter], none of whose methods returns anything.
// Package observer has the one that fills in results. This package does not import it.
//
// # The way of a call
//
//	Broker.serve    receives it, and fails what no policy allows; a plain read ends at the fast path
//	Broker.judge    picks by syscall:
//	  signals         sigaction and ptrace, for the tracer
//	  tier            what only one tier sends: namespaceTier or landlockTier
//	  agentCalls      a whole agent's changes to its home, its state and its worktrees
//	  reads           stat, access, execve and opens for reading
//	  writes          every change to a file or a name, with checkouts, commits, drafts and worktrees
//	  network         connect and sendto, with connector
//	Broker.judgeTrip  takes the reads that come from tripwires instead, to the same judges
//	denier          reports a denial, or has holds keep the call waiting
//	saving          has a file saved for an undo before a change goes ahead
//	performer       then makes the calls that can destroy a file, or has suspects follow them
//	auditor         takes a receipt for a change that goes on to the kernel
//
// # Locking
//
// Broker.mu covers the state of all these parts, the view and the guard. It is held for the
// whole of one call or one job, and the Reporter is called with it held. No part takes it.
//
// Work that can wait long, such as a connect or a question, runs on a goroutine of tasks.start.
// That goroutine may use its own copies, the listener and the gateway. For anything
// else it posts a job with tasks.post, which runs under Broker.mu. The lock of tasks comes
// after Broker.mu, and nothing is taken while it is held.
//
// All that belongs to one call is in its request. What calls share is the caches and the guard,
// and what orders them is activity and receipts.
package broker
