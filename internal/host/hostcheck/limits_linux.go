package hostcheck

import (
	"github.com/cordon-run/cordon/internal/base/sysinfo"
	"github.com/cordon-run/cordon/internal/kernel/cgroup"
)

// limits finds out by making a cgroup, as a run would.
func limits() Finding {
	group, err := cgroup.New(sysinfo.Memory(), 1)
	group.Close()
	if err != nil {
		return Finding{
			Name:   "limits",
			OK:     true,
			Detail: "sampled: " + err.Error(),
			Hint:   "docs/reference/policy.md#cgroups shows how to have the kernel hold them",
		}
	}
	return Finding{Name: "limits", OK: true, Detail: "held by the kernel, in a cgroup for each run"}
}
