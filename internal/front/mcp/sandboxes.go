package mcp

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/cli"
	"github.com/cordon-run/cordon/runner"
)

const (
	maxSandboxes   = 8
	defaultSandbox = "default"
)

var sandboxName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,39}$`)

// sandboxes are those that a server may use: the host's one, and its own. The
// backend knows its own by longer names, so that two servers can both have "dev".
type sandboxes struct {
	host   cli.MCPHost
	suffix string
	// mu makes looking for a sandbox and starting it one step.
	mu sync.Mutex
}

func (b *sandboxes) init(h cli.MCPHost) { b.host, b.suffix = h, ".mcp-"+trail.NewID() }

func (b *sandboxes) fullName(name string) (string, error) {
	switch {
	case name != "" && name == b.host.In:
		return name, nil
	case !sandboxName.MatchString(name):
		return "", cordon.GateArguments.Refuse("use up to 40 letters, digits, dots, hyphens and underscores, as in dev",
			"%.80q is not a name for a sandbox", name)
	}
	return name + b.suffix, nil
}

// nameOf returns what the model calls a sandbox, or "" for one that is not this server's.
func (b *sandboxes) nameOf(full string) string {
	if name, own := strings.CutSuffix(full, b.suffix); own || full == b.host.In {
		return name
	}
	return ""
}

// running asks the backend each time, since a sandbox also ends by itself.
func (b *sandboxes) running(ctx context.Context) ([]cordon.Sandbox, error) {
	if err := b.unavailable(); err != nil {
		return nil, err
	}
	all, err := b.host.Runner.Sandboxes(ctx)
	return slices.DeleteFunc(all, func(s cordon.Sandbox) bool { return b.nameOf(s.Name) == "" }), err
}

func (b *sandboxes) has(ctx context.Context, full string) bool {
	all, _ := b.running(ctx)
	return slices.ContainsFunc(all, func(s cordon.Sandbox) bool { return s.Name == full })
}

// unavailable is the refusal of a backend that has no lasting sandboxes, or else nil.
func (b *sandboxes) unavailable() error {
	if _, ok := cordon.As[cordon.Lasting](b.host.Runner.Backend); ok {
		return nil
	}
	return cordon.GatePolicy.Refuse("leave out sandbox and background, and start a server and its client in one command",
		"the %s backend has no lasting sandboxes, and so no background runs", b.host.Backend)
}

// enter returns the backend's name for the sandbox of a run, or "" for none.
func (b *sandboxes) enter(ctx context.Context, r *runner.Runner, p placement) (string, error) {
	name := cmp.Or(p.Sandbox, b.host.In)
	if name == "" && !p.Background {
		return "", nil
	}
	sandbox, err := b.ensure(ctx, r, cmp.Or(name, defaultSandbox), nil)
	return sandbox.Name, err
}

// ensure returns the sandbox of this name, and starts it if need be.
func (b *sandboxes) ensure(
	ctx context.Context, r *runner.Runner, name string, publish []uint16,
) (none cordon.Sandbox, err error) {
	want := cordon.Sandbox{Workspace: b.host.Workspace, Tied: true}
	want.Name, err = b.fullName(name)
	if err != nil {
		return none, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	all, err := b.running(ctx)
	if err != nil {
		return none, err
	}
	switch i := slices.IndexFunc(all, func(s cordon.Sandbox) bool { return s.Name == want.Name }); {
	case i >= 0:
		if _, missing := pick(all[i].Publish, publish); missing >= 0 {
			return none, cordon.GateArguments.Refuse(
				"ports are published at the start: stop it and start it again, or start another",
				"the sandbox %s is running, and does not publish port %d", name, missing)
		}
		return all[i], nil
	case name == b.host.In:
		return none, cordon.GateArguments.Refuse("a person can run: cordon sandbox start "+name,
			"the user's sandbox %s is no longer running", name)
	case len(slices.DeleteFunc(all, func(s cordon.Sandbox) bool { return s.Name == b.host.In })) >= maxSandboxes:
		return none, cordon.GateArguments.Refuse("list_sandboxes shows them, and stop_sandbox ends one",
			"this server has %d sandboxes already", maxSandboxes)
	}
	var missing int
	want.Publish, missing = pick(b.host.Publish, publish)
	if missing >= 0 {
		hint := fmt.Sprintf("a person can start the server as: cordon mcp --publish %d", missing)
		allowed := cmp.Or(insidePorts(b.host.Publish), "none")
		return none, cordon.GatePolicy.Refuse(hint, "port %d may not be published; the user allows %s", missing, allowed)
	}
	return r.StartSandbox(ctx, want)
}

// pick returns the listed ports that are wanted, and a wanted one that is not listed or else -1.
func pick(listed []cordon.Port, wanted []uint16) (picked []cordon.Port, missing int) {
	for _, port := range wanted {
		if !slices.ContainsFunc(listed, func(p cordon.Port) bool { return p.Inside == port }) {
			return nil, int(port)
		}
	}
	unwanted := func(p cordon.Port) bool { return !slices.Contains(wanted, p.Inside) }
	return slices.DeleteFunc(slices.Clone(listed), unwanted), -1
}

func insidePorts(ports []cordon.Port) string {
	var list []string
	for _, port := range ports {
		list = append(list, strconv.Itoa(int(port.Inside)))
	}
	return strings.Join(list, ", ")
}

// stopAll leaves the host's. One that cannot be stopped here is tied to this process.
func (b *sandboxes) stopAll(ctx context.Context) {
	all, _ := b.running(ctx)
	var stopping sync.WaitGroup
	for _, s := range all {
		if s.Name != b.host.In {
			stopping.Go(func() { _ = b.host.Runner.StopSandbox(ctx, s.Name) })
		}
	}
	stopping.Wait()
}
