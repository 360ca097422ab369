package paths

import "path/filepath"

// The names on the way to the workspaces that Cordon keeps in its state directory:
//
//	scratch/ID/work                         a scratch run's
//	tenants/TENANT/RANDOM/workspaces/NAME   a served one
//	tenants/TENANT/RANDOM/state             that tenant's own state directory
//
// Package statedir makes them. The policy has to recognise them, as they are the one way into a sealed place.
const (
	StateScratch     = "scratch"
	StateScratchWork = "work"
	StateTenants     = "tenants"
	StateWorkspaces  = "workspaces"
	StateOfTenant    = "state"
)

// IsScratchWorkspace reports whether a workspace is a scratch run's in this state directory.
func IsScratchWorkspace(state, workspace string) bool {
	top := filepath.Dir(filepath.Dir(workspace))
	return filepath.Base(workspace) == StateScratchWork && top == filepath.Join(state, StateScratch)
}

// IsServedWorkspace reports whether a workspace is a tenant's. state is the server's state directory or the tenant's.
func IsServedWorkspace(state, workspace string) bool {
	workspaces := Parent(workspace)
	tenant := Parent(workspaces)
	tenants := Parent(Parent(tenant))
	if filepath.Base(workspaces) != StateWorkspaces || filepath.Base(tenants) != StateTenants {
		return false
	}
	return state == Parent(tenants) || state == Join(tenant, StateOfTenant)
}
