// Package statedir keeps what lasts between the runs in one workspace and never
// reaches the host's own folders: its /tmp, its changes to tool caches and its
// copies of skills. It also makes scratch workspaces.
package statedir

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// TempCachesName is the folder in the private /tmp for the caches that are not overlays of the host's.
const TempCachesName = ".cordon-cache"

const (
	workspacesDir = "workspaces"
	lockFile      = "lock"
	// overlaysDir has the changes to the host's caches, and redirectedCachesDir the caches that are no overlays.
	overlaysDir         = "overlays"
	redirectedCachesDir = "tmp/" + TempCachesName
)

func folderFor(state, workspace string) string {
	if IsScratch(state, workspace) {
		return filepath.Join(filepath.Dir(workspace), "private") // to go when it goes
	}
	return filepath.Join(state, workspacesDir, nameFor(workspace))
}

func nameFor(path string) string {
	sum := sha256.Sum256([]byte(paths.Key(path)))
	return hex.EncodeToString(sum[:12])
}
