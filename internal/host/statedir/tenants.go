package statedir

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

const (
	tenantsDir  = paths.StateTenants
	tenantState = paths.StateOfTenant
)

// A Tenant is the directories of one of a server's tenants.
type Tenant struct{ State, Workspaces string }

// OpenTenant makes them if they are not there. The name must be a plain one.
//
// Their path has a random part: a denial shows that a file exists, so no tenant may be able to name another's.
func OpenTenant(state, name string) (Tenant, error) {
	dir := filepath.Join(state, tenantsDir, name)
	if paths.Absent(dir) {
		err := makeTenant(dir)
		if err != nil && !paths.IsDir(dir) { // or another server was first
			return Tenant{}, err
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			return Tenant{
				State:      paths.Join(dir, entry.Name(), tenantState),
				Workspaces: paths.Join(dir, entry.Name(), workspacesDir),
			}, nil
		}
	}
	return Tenant{}, errors.Join(err, errors.New(dir+" is empty"))
}

// makeTenant builds the directory under another name, so that it appears whole.
func makeTenant(dir string) error {
	fresh := filepath.Join(filepath.Dir(dir), "."+rand.Text())
	defer os.RemoveAll(fresh)
	own := filepath.Join(fresh, strings.ToLower(rand.Text()[:16]))
	if err := os.MkdirAll(filepath.Join(own, workspacesDir), 0o700); err != nil {
		return err
	}
	// An empty .git keeps a repository around the state directory from being taken for a workspace's.
	if err := os.WriteFile(filepath.Join(own, ".git"), nil, 0o600); err != nil {
		return err
	}
	return os.Rename(fresh, dir)
}
