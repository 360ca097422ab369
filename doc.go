// Package cordon is the contract between the parts of Cordon: a [Command] runs
// under a [Policy] on a [Backend] and gives a [Result].
//
// Run commands through package runner, which adds the gates and the audit
// record. Package setup gives the runner and the policy of the cordon command,
// with the person's config.
//
// A non-zero exit, a time-out and a [Denial] are results. An error
// means that the run was refused (a [*Refusal]) or cancelled, that its backend
// broke down (a [*Failure]), or that Cordon itself failed.
//
// The boundary does not protect the workspace from the command, nor the host
// from a fault in its kernel. docs/internals/threat-model.md lists what else it leaves.
package cordon
