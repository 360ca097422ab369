package service

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/runner"
)

// DefaultWorkspace is the one of a request that names none.
const DefaultWorkspace = "default"

// WorkspaceDir returns a workspace's folder, whether or not it is there.
func (t *Tenant) WorkspaceDir(name string) (string, error) {
	if t.Person != nil {
		return personsWorkspace(name)
	}
	name = cmp.Or(name, DefaultWorkspace)
	if !tokens.PlainName(name) {
		return "", cordon.GateArguments.Refuse(tokens.NameHint, "%.80q cannot name a workspace", name)
	}
	return paths.Join(t.folders.Workspaces, name), nil
}

// WorkspaceName is the reverse of [Tenant.WorkspaceDir].
func WorkspaceName(dir string) string { return path.Base(dir) }

// HasWorkspace returns why a name is not that of one. The default one always counts.
func (t *Tenant) HasWorkspace(name string) error {
	dir, err := t.WorkspaceDir(name)
	if err == nil && !paths.IsDir(dir) && WorkspaceName(dir) != DefaultWorkspace {
		return refusal(ErrNotFound, "GET /v1/workspaces lists them", "there is no workspace %q", name)
	}
	return err
}

func (t *Tenant) makeWorkspace(name string) (string, error) {
	dir, err := t.WorkspaceDir(name)
	if err != nil || paths.IsDir(dir) {
		return dir, err
	}
	t.making.Lock()
	defer t.making.Unlock()
	all, err := t.Workspaces()
	if err != nil {
		return "", err
	}
	if most := t.service.Limits.Workspaces; len(all) >= most && !paths.IsDir(dir) {
		return "", refusal(ErrBusy, "delete one first", "the tenant has %d workspaces, which is the most", most)
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// Workspaces lists their names in order.
func (t *Tenant) Workspaces() ([]string, error) {
	entries, err := os.ReadDir(t.folders.Workspaces)
	names := []string{}
	for _, entry := range entries {
		if tokens.PlainName(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// setDeleting fails for a workspace that this server has admitted work to, which may only be waiting.
func (t *Tenant) setDeleting(dir string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if dir != "" && t.wanted[dir] > 0 {
		return false
	}
	t.deleting = dir
	return true
}

// DeleteWorkspace removes one with its caches, previews and standing grants,
// none of which a new one of its name may inherit.
func (t *Tenant) DeleteWorkspace(ctx context.Context, name, by string) error {
	if err := t.HasWorkspace(name); err != nil {
		return err
	}
	dir, _ := t.WorkspaceDir(name) // that has checked it
	t.making.Lock()
	defer t.making.Unlock()
	inUse := refusal(ErrConflict, "end its runs and sandboxes first", "the workspace %s is in use", name)
	if !t.setDeleting(dir) {
		return inUse
	}
	defer t.setDeleting("")
	r := t.Runner()
	sandboxes, err := r.Sandboxes(ctx)
	release, alone := statedir.Exclude(t.folders.State, dir)
	release()
	if !alone || slices.ContainsFunc(sandboxes, func(s cordon.Sandbox) bool { return s.Workspace == dir }) {
		return inUse
	}
	grants, grantsErr := r.Grants(ctx)
	previews, previewsErr := r.Previews(ctx)
	if err := cmp.Or(err, grantsErr, previewsErr); err != nil {
		return err
	}
	if err := t.Trail.NoteFile(ctx, trail.FileEvent{Action: "delete workspace", Workspace: dir, By: by}); err != nil {
		return Unrecorded(err)
	}
	for _, grant := range grants {
		if grant.Workspace == dir && err == nil {
			_, err = r.Revoke(ctx, grant.ID, by)
		}
	}
	for _, preview := range previews {
		if preview.Workspace == dir && err == nil {
			_, err = r.Discard(ctx, runner.Review{Run: preview.Run, By: by})
		}
	}
	if err == nil {
		err = statedir.Remove(dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return statedir.Forget(t.folders.State, dir)
}
