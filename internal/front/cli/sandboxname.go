package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// findSandbox returns the sandbox that a name means in a directory: that of the nearest workspace at or above it.
// Another workspace's is meant only where it cannot be a mistake for this project's own.
func (a *app) findSandbox(ctx context.Context, dir, name string) (cordon.Sandbox, bool) {
	backend, resuming := cordon.As[cordon.Resuming](a.backend(nil))
	for above := dir; resuming && above != "/"; above = paths.Parent(above) {
		if sandbox, found := backend.FindSandbox(above, name); found {
			return sandbox, true
		}
	}
	all, _ := a.allSandboxes(ctx)
	inProject := gitrepo.Find(dir, account.Process().Home()) != nil
	meant := slices.DeleteFunc(all, func(s listedSandbox) bool {
		hasOwnName := !s.Resumable || s.ShareTemp // a session's name is its own
		isNamed := s.Name == name && (hasOwnName || !inProject)
		return s.ID != name && !isNamed
	})
	if len(meant) != 1 || name == "" {
		return cordon.Sandbox{}, false
	}
	return meant[0].Sandbox, true
}

// A listedSandbox is resting if its next run will start it again.
type listedSandbox struct {
	cordon.Sandbox
	Resting bool `json:"resting,omitempty"`
}

// allSandboxes lists those that are running, and then those that rest.
func (a *app) allSandboxes(ctx context.Context) ([]listedSandbox, error) {
	running, err := a.runner(nil, nil).Sandboxes(ctx)
	all := []listedSandbox{}
	for _, sandbox := range running {
		all = append(all, listedSandbox{Sandbox: sandbox})
	}
	if backend, ok := cordon.As[cordon.Resuming](a.backend(nil)); ok {
		for _, sandbox := range backend.ResumableSandboxes() {
			if !slices.ContainsFunc(running, func(s cordon.Sandbox) bool { return s.ID == sandbox.ID }) {
				all = append(all, listedSandbox{sandbox, true})
			}
		}
	}
	return all, err
}

// withRuns returns a sandbox as it is now.
func (a *app) withRuns(ctx context.Context, sandbox cordon.Sandbox) cordon.Sandbox {
	running, _ := a.runner(nil, nil).Sandboxes(ctx)
	if i := slices.IndexFunc(running, func(s cordon.Sandbox) bool { return idOf(s) == idOf(sandbox) }); i >= 0 {
		return running[i]
	}
	return sandbox
}

func idOf(sandbox cordon.Sandbox) string { return cmp.Or(sandbox.ID, sandbox.Name) }

// stopSession ends a session's sandbox in each workspace.
func (a *app) stopSession(ctx context.Context, name string) {
	backend, ok := cordon.As[cordon.Resuming](a.backend(nil))
	if !ok {
		return
	}
	for _, sandbox := range backend.ResumableSandboxes() {
		if sandbox.Name == name {
			_ = a.runner(nil, nil).StopSandbox(ctx, sandbox.ID) // or it ends with the agent
		}
	}
}

func (a *app) isResumableElsewhere(name string) bool {
	backend, ok := cordon.As[cordon.Resuming](a.backend(nil))
	return ok && slices.ContainsFunc(backend.ResumableSandboxes(), func(s cordon.Sandbox) bool { return s.Name == name })
}
