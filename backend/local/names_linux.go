package local

import (
	"maps"
	"os"
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// resolverSteps sends the command's lookups to the sandbox's own name server.
func (c *cell) resolverSteps() (steps []mounts.Step, err error) {
	files := map[string]string{"/etc/resolv.conf": netns.ResolvConf}
	if c.bare != nil {
		files["/etc/resolv.conf"] += netns.OverTCP
	}
	original, _ := os.ReadFile("/etc/hosts")
	self, _ := os.Hostname()
	if content, differs := egress.HostsFile(string(original), func(name string) bool {
		_, pinned := c.rules.Pins.Lookup(name)
		return pinned || name != self && c.rules.Hosts.Names(name)
	}); differs {
		files["/etc/hosts"] = content
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		// A command that may write the file is meant to have the real one.
		if at := c.rules.At(path); !at.ShowsHost() || at.Write || paths.Absent(path) {
			continue
		}
		source, err := c.folders.Constant(files[path])
		if err != nil {
			return nil, err
		}
		steps = append(steps, mounts.Step{Target: path, Source: source})
	}
	return steps, nil
}
