package service

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/runner"
)

// A Tenant has its own workspaces, caches, sandboxes, grants and audit chain.
type Tenant struct {
	Name  string
	Trail *trail.Trail
	// Person is nil for a server's tenant.
	Person *Person

	service *Service
	folders statedir.Tenant
	backend cordon.Backend
	// turns has one value for each run that is going.
	turns chan struct{}
	// making is held while a workspace or a sandbox is counted and made, or a workspace is deleted.
	making sync.Mutex

	mu sync.Mutex
	// admitted counts the runs that go or wait. ended has those that can still be followed, oldest first.
	admitted int
	runs     map[string]*Run
	ended    []*Run
	// wanted counts the admitted by their workspace's folder. None is admitted to the one that is deleting.
	wanted   map[string]int
	deleting string
	// sandboxes are the ones that this process has started.
	sandboxes map[string]bool
}

// Tenant returns the one that a token names.
func (s *Service) Tenant(name string) (*Tenant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tenants[name]; t != nil {
		return t, nil
	}
	if err := tokens.CheckTenant(name); err != nil {
		return nil, err
	}
	folders, err := statedir.OpenTenant(s.Trail.Dir(), name)
	if err != nil {
		return nil, err
	}
	backend, err := s.Backend(folders.State, name)
	if err != nil {
		return nil, err
	}
	t := s.newTenant(name, s.Trail.ForTenant(name, folders.State))
	t.folders, t.backend = folders, backend
	s.tenants[name] = t
	return t, nil
}

func (s *Service) newTenant(name string, records *trail.Trail) *Tenant {
	return &Tenant{
		Name:      name,
		Trail:     records,
		service:   s,
		turns:     make(chan struct{}, s.Limits.Runs),
		runs:      map[string]*Run{},
		wanted:    map[string]int{},
		sandboxes: map[string]bool{},
	}
}

// Runner returns one of the caller's own. Commands go through [Tenant.Submit].
func (t *Tenant) Runner() *runner.Runner {
	if t.Person != nil {
		return t.Person.Runner()
	}
	c := t.service.Config
	r := c.Runner(t.backend, t.Trail, nil)
	r.Secrets = secretStore{t}
	// The tenants' own queues bound them, and stored skills are how a tenant brings one.
	r.Scripts.PerTenant = t.service.Limits.Runs
	r.Scripts.Total = t.service.Limits.Runs
	r.Scripts.Stored = r.Scripts.Stored || c.Unset("skills.stored")
	return r
}

// Spool lends a file that no command can reach.
func (t *Tenant) Spool(use func(*os.File) error) error {
	folder, err := statedir.NewScratch(t.folders.State, false)
	if err != nil {
		return err
	}
	defer folder.Close(false) // the next sweep removes what is left
	file, err := os.Create(filepath.Join(folder.Workspace, "spool"))
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

func (t *Tenant) close(ctx context.Context) {
	t.making.Lock()
	defer t.making.Unlock()
	var stopping sync.WaitGroup
	for name := range t.sandboxes {
		stopping.Go(func() { _ = t.Runner().StopSandbox(ctx, name) }) // it may have ended, and does so with this process
	}
	stopping.Wait()
	if closer, ok := cordon.As[io.Closer](t.backend); ok {
		_ = closer.Close() // what it leaves has a lifetime of its own
	}
}
