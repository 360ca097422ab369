package service

import (
	"context"
	"path/filepath"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/telemetry"
	"github.com/cordon-run/cordon/runner"
)

// A Person is the user of the command line. Their workspaces are any directories, named
// by their paths, and each has its own config.
type Person struct {
	// Name is for the audit trail.
	Name  string
	Trail *trail.Trail
	// Runner returns one of the caller's own, with no config.
	Runner func() *runner.Runner
	// Files returns what the config of a run's workspace closes now. The run may be empty.
	Files func(ctx context.Context, run, workspace string) (cordon.Files, error)
	// Elevate is [runner.Runner.Elevate] under the config of the run's workspace.
	Elevate func(context.Context, runner.Elevation, runner.Approver) (*cordon.Result, error)
}

// ForPerson returns a service whose one tenant is the person.
func ForPerson(p Person) (*Service, *Tenant) {
	s := New(Options{
		Trail:     p.Trail,
		Config:    &config.Config{},
		Limits:    Limits{Runs: 8, Queue: 64},
		Telemetry: telemetry.Silent(),
	})
	t := s.newTenant(p.Trail.Tenant(), p.Trail)
	t.Person = &p
	s.tenants[t.Name] = t
	return s, t
}

// NameOf returns what the tenant calls a workspace.
func (t *Tenant) NameOf(dir string) string {
	if t.Person != nil {
		return dir
	}
	return WorkspaceName(dir)
}

// Closed returns what no diff may show, and no apply or undo may write, beyond what a run's own policy closed.
func (t *Tenant) Closed(ctx context.Context, run, workspace string) (cordon.Files, error) {
	if t.Person != nil {
		return t.Person.Files(ctx, run, workspace)
	}
	return t.service.Config.Policy.Files, nil
}

func personsWorkspace(name string) (string, error) {
	if !filepath.IsAbs(name) {
		return "", cordon.GateArguments.Refuse("give its full path", "%.80q cannot name a workspace", name)
	}
	return name, nil
}

// Elsewhere reports whether a run is going in another of the person's processes.
// Only that has its output, and can end it.
func (t *Tenant) Elsewhere(run trail.Run) bool {
	return t.Person != nil && Going(run) && t.Held(run.ID) == nil
}
