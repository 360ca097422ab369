package statedir

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// TempCachesName is the directory in the private /tmp for the caches that are not overlays of the host's.
const TempCachesName = ".cordon-cache"

const (
	workspacesDir = paths.StateWorkspaces
	lockFile      = "lock"
	// overlaysDir has the changes to the host's caches, and redirectedCachesDir the caches that are no overlays.
	overlaysDir         = "overlays"
	redirectedCachesDir = "tmp/" + TempCachesName
)

// privateDir returns a workspace's private directory.
func privateDir(state, workspace string) string {
	if IsScratch(state, workspace) {
		return filepath.Join(filepath.Dir(workspace), "private") // to go when it goes
	}
	return filepath.Join(state, workspacesDir, nameFor(workspace))
}

// PreviewsDir returns where a tenant's previews are kept.
func PreviewsDir(state, tenant string) string {
	return filepath.Join(state, "previews", nameFor(tenant))
}

// nameFor returns a short file name that stands for a path or any other text.
func nameFor(path string) string {
	sum := sha256.Sum256([]byte(paths.Key(path)))
	return hex.EncodeToString(sum[:12])
}
