package boundary

import (
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/cgroup"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// addCgroup gives the run a cgroup if it can have one, and returns the files to send with the command.
func (b *Boundary) addCgroup(command *initproc.Command, streams []int) []int {
	if b.couldLiftCgroupLimits() {
		return streams
	}
	b.cgroup, _ = cgroup.New(command.Memory, command.MaxProcs)
	if b.cgroup == nil {
		return streams // its limits are sampled, and doctor says why
	}
	command.Cgroup = true
	return append([]int{b.cgroup.Dir}, streams...)
}

// couldLiftCgroupLimits reports whether the command may write to any cgroup.
func (b *Boundary) couldLiftCgroupLimits() bool {
	writable := func(node access.Node) bool { return node.Write }
	return b.rules.At(cgroup.Mount).Write || slices.ContainsFunc(b.rules.Below(cgroup.Mount), writable)
}

// LimitOf returns the limit that ended a command, if any did.
func LimitOf(exit initproc.Exit) cordon.Limit {
	switch {
	case exit.OverMemory:
		return cordon.LimitMemory
	case exit.OverProcs:
		return cordon.LimitProcesses
	}
	return ""
}
