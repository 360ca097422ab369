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
	tenantsDir  = "tenants"
	tenantState = "state"
)

// A Tenant is the folders of one of a server's tenants.
type Tenant struct{ State, Workspaces string }

// OpenTenant makes them if they are not there. The name must be a plain one.
//
// Their path has a random part: a denial shows that a file exists, so no tenant may be able to name another's.
func OpenTenant(state, name string) (Tenant, error) {
	dir := filepath.Join(state, tenantsDir, name)
	if paths.Absent(dir) {
		fresh := filepath.Join(state, tenantsDir, "."+rand.Text())
		own := filepath.Join(fresh, strings.ToLower(rand.Text()[:16]))
		// An empty .git keeps a repository around the state folder from being taken for a workspace's.
		err := errors.Join(os.MkdirAll(filepath.Join(own, workspacesDir), 0o700), os.WriteFile(filepath.Join(own, ".git"), nil, 0o600))
		if err == nil {
			err = os.Rename(fresh, dir)
		}
		if _ = os.RemoveAll(fresh); err != nil && !paths.IsDir(dir) { // or another server was first
			return Tenant{}, err
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			return Tenant{State: paths.Join(dir, entry.Name(), tenantState), Workspaces: paths.Join(dir, entry.Name(), workspacesDir)}, nil
		}
	}
	return Tenant{}, errors.Join(err, errors.New(dir+" is empty"))
}

// HoldsWorkspace reports whether a workspace is one of those that Cordon keeps for this state folder, which may be a tenant's.
func HoldsWorkspace(state, workspace string) bool {
	own := paths.Parent(paths.Parent(workspace))
	tenants := paths.Parent(paths.Parent(own))
	served := filepath.Base(paths.Parent(workspace)) == workspacesDir && filepath.Base(tenants) == tenantsDir
	return IsScratch(state, workspace) || served && (state == paths.Parent(tenants) || state == paths.Join(own, tenantState))
}
