package local

import (
	"slices"

	"github.com/cordon-run/cordon/internal/kernel/cgroup"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// limit gives the run a cgroup if it can have one, and returns the files to send with the command.
func (c *cell) limit(command *initproc.Command, streams []int) []int {
	// A command that may write to cgroups could lift its limits.
	if c.rules.At(cgroup.Mount).Write || slices.ContainsFunc(c.rules.Below(cgroup.Mount), func(n access.Node) bool { return n.Write }) {
		return streams
	}
	if c.group, _ = cgroup.New(command.Memory, command.MaxProcs); c.group == nil {
		return streams // it is sampled, and doctor says why
	}
	command.Cgroup = true
	return append([]int{c.group.Dir}, streams...)
}
