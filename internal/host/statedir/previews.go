package statedir

import "path/filepath"

// PreviewsDir returns where a tenant's previews are kept.
func PreviewsDir(state, tenant string) string {
	return filepath.Join(state, "previews", nameFor(tenant))
}

// Exclude makes new runs in a workspace wait until release is called, if none is going now.
func Exclude(state, workspace string) (release func(), alone bool) {
	lock, err := lockDir(folderFor(state, workspace), exclusively)
	if err != nil {
		return func() {}, false
	}
	return func() { _ = lock.Close() }, true
}
