package statedir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

// syncDelay is how long the caches must have been left alone. One syncer then serves
// a burst of runs, and the processes of a run that was killed are long gone.
const syncDelay = 3 * time.Second

// runSyncer is the process that syncs the overlays in a workspace's directory. It exits when no change waits.
func runSyncer(dir string) {
	current, err := bootDir(dir)
	if err != nil {
		return
	}
	lock, err := os.Open(filepath.Dir(current))
	if err != nil {
		return
	}
	defer lock.Close()
	// A machine that shuts down asks its processes to end, and waits for them.
	stopping, stop := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer stop()
	changed := filepath.Join(current, changedFile)
	// The lock is free at each look, as a run that finds it taken starts no syncer.
	for !missing(changed) && filelock.Try(lock) {
		awaitQuiet(stopping, changed)
		err := syncOverlays(current, unix.Syncfs)
		filelock.Release(lock)
		interrupted := errors.Is(err, fs.ErrNotExist)
		if err != nil && !interrupted || stopping.Err() != nil {
			return
		}
	}
}

// awaitQuiet returns once no run has made the file anew for syncDelay.
func awaitQuiet(stopping context.Context, changed string) {
	for {
		before := modified(changed)
		select {
		case <-stopping.Done():
			return
		case <-time.After(syncDelay):
		}
		after := modified(changed)
		if after.IsZero() || after.Equal(before) {
			return
		}
	}
}
