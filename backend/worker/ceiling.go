package worker

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// A ceiling is the most that a server gives a request.
type ceiling cordon.Policy

func above(field, format string, args ...any) error {
	return refuse(cordon.GatePolicy, "ask for less, or allow more in the worker's own config or flags and start it again", field+" is above the worker's ceiling: "+format, args...)
}

func (c ceiling) limits() cordon.Limits {
	// The usual default would refuse any longer grace, and none would undo the time-out.
	c.Limits.Grace = cmp.Or(c.Limits.Grace, time.Minute)
	return access.WithDefaults(c.Limits)
}

// admit refuses a policy that asks for more than there is. It looks at no file.
func (c ceiling) admit(p cordon.Policy) error {
	if err := access.Validate(p); err != nil {
		return err
	}
	if p.Mode == cordon.ModeWorkspaceWrite && c.Mode != cordon.ModeWorkspaceWrite {
		return above("mode", "its workspaces are read-only")
	}
	if err := cmp.Or(c.admitGrant(access.Opened(p)), c.admitLimits(p.Limits)); err != nil {
		return err
	}
	// A pin can lead an allowed name to any address.
	for _, pin := range p.Network.Resolve {
		if !slices.ContainsFunc(c.Network.Resolve, func(own string) bool { return strings.EqualFold(own, pin) }) {
			return above("network.resolve", "it has no pin %.300s", pin)
		}
	}
	for _, standIn := range p.Files.Copies {
		if !strings.HasPrefix(standIn.Path, "/dev/shm/") {
			return above("files.copies", "%.300s is not below /dev/shm", standIn.Path)
		}
	}
	if p.Sandbox != "" {
		return above("sandbox", "it has no lasting sandboxes")
	}
	return nil
}

// anywhere stands for a workspace in questions about relative paths.
const anywhere = "/(workspace)"

// admitGrant takes paths that are relative to the workspace.
func (c ceiling) admitGrant(g cordon.Grant) error {
	for field, list := range map[string][]string{"files.read": g.Read, "files.write": g.Write} {
		for _, entry := range list {
			target := path.Join(anywhere, entry)
			covers := func(pattern string) bool { return paths.Covers(paths.Expand(pattern, "/(home)", anywhere), target) }
			switch {
			case !filepath.IsLocal(entry) || strings.HasPrefix(entry, "~"):
				return above(field, "%.300s is outside the workspace", entry)
			case slices.ContainsFunc(slices.Concat(c.Files.Hide, c.Files.Seal), covers):
				return above(field, "it hides %.300s", entry)
			case field == "files.write" && c.Mode != cordon.ModeWorkspaceWrite && !slices.ContainsFunc(c.Files.Write, covers):
				return above(field, "%.300s is read-only there", entry)
			}
		}
	}
	allowed, _ := hosts.Parse(c.Network.Hosts...) // checked when the server opened
	for _, host := range g.Hosts {
		if !allowed.Covers(host) {
			return above("network.hosts", "it does not allow %.300s", host)
		}
	}
	if len(g.Sockets) > 0 {
		return above("network.sockets", "it opens none of its sockets")
	}
	return nil
}

func (c ceiling) admitLimits(asked cordon.Limits) error {
	most := c.limits()
	return cmp.Or(
		atMost("limits.timeout", asked.Timeout, most.Timeout, time.Duration.String),
		atMost("limits.grace", asked.Grace, most.Grace, time.Duration.String),
		atMost("limits.memory", asked.Memory, most.Memory, textfmt.Size),
		atMost("limits.max_procs", asked.MaxProcs, most.MaxProcs, strconv.Itoa),
		atMost("limits.max_total_output", asked.MaxTotalOutput, most.MaxTotalOutput, textfmt.Size),
	)
}

func atMost[T ~int | ~int64](field string, asked, most T, show func(T) string) error {
	if most > 0 && asked > most {
		return above(field, "it allows %s, and not %s", show(most), show(asked))
	}
	return nil
}

// cut returns what is enforced for an admitted policy that has been moved here.
func (c ceiling) cut(p cordon.Policy, state string) cordon.Policy {
	f, most, usual := &p.Files, c.limits(), access.WithDefaults(cordon.Limits{})
	// "All" is all that this worker shows, less what the request hides.
	if f.ReadScope == cordon.ReadAll {
		f.ReadScope = c.Files.ReadScope
		f.Read = slices.Concat(f.Read, slices.DeleteFunc(slices.Clone(c.Files.Read), func(place string) bool {
			return slices.ContainsFunc(f.Hide, func(pattern string) bool { return access.Closes(p.Workspace, pattern, place) })
		}))
	}
	f.Hide, f.Protect, f.Seal = slices.Concat(f.Hide, c.Files.Hide), slices.Concat(f.Protect, c.Files.Protect), slices.Concat(f.Seal, c.Files.Seal, []string{state})
	p.Network.Resolve, p.Ignore, p.Ask = c.Network.Resolve, slices.Concat(p.Ignore, c.Ignore), false
	p.RefuseMissing = p.RefuseMissing || c.RefuseMissing
	p.AcceptUnconfined = c.AcceptUnconfined // no client accepts that for this host
	l := &p.Limits
	l.Timeout, l.MaxTotalOutput = cmp.Or(l.Timeout, most.Timeout), cmp.Or(l.MaxTotalOutput, most.MaxTotalOutput)
	l.Memory, l.MaxProcs, l.Grace = cmp.Or(l.Memory, most.Memory), cmp.Or(l.MaxProcs, min(most.MaxProcs, usual.MaxProcs)), cmp.Or(l.Grace, min(most.Grace, usual.Grace))
	return p
}

// wouldAdmit reports whether a run in this workspace could be granted one more thing.
func (c ceiling) wouldAdmit(workspace string, op cordon.Op, entry string) bool {
	if op == cordon.OpConnect {
		return c.admitGrant(cordon.Grant{Hosts: []string{entry}}) == nil
	}
	if !paths.Within(entry, workspace) {
		return false
	}
	relative := []string{"." + entry[len(workspace):]}
	return op == cordon.OpRead && c.admitGrant(cordon.Grant{Read: relative}) == nil || op == cordon.OpWrite && c.admitGrant(cordon.Grant{Write: relative}) == nil
}
