package statedir

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

const (
	// stampFile is locked while the collector runs, and has the time at which it last finished.
	stampFile    = "collected"
	collectEvery = time.Hour
	// sampleSize is how many other workspaces each run looks for.
	sampleSize = 8

	limitVariable = "CORDON_PRIVATE_LIMIT"
	defaultLimit  = 10 << 30
)

// sizeLimit returns how many bytes the private directories of all workspaces may take.
func sizeLimit() (int64, error) {
	text := os.Getenv(limitVariable)
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := textfmt.ParseSize(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w; give one such as 20GiB, or unset it", limitVariable, err)
	}
	return limit, nil
}

// startCheck finds out, beside a run, whether the collector has work. The function
// that it returns starts the collector if so, and waits for neither.
func startCheck(state string, own owner, limit int64) (finish func()) {
	due := collectionIsDue(state)
	var found atomic.Bool
	if !due {
		go func() { found.Store(anyDeleted(state, own)) }()
	}
	return func() {
		wanted := due && collectionIsDue(state) || found.Load()
		if wanted && !filelock.Held(filepath.Join(state, stampFile)) {
			startCollector(state, limit)
		}
	}
}

// collectionIsDue starts the clock in a state directory that has none.
func collectionIsDue(state string) bool {
	stamp := filepath.Join(state, stampFile)
	last := modified(stamp)
	if last.IsZero() {
		_ = os.WriteFile(stamp, nil, 0o600) // the next run tries again
		return false
	}
	return time.Since(last).Abs() > collectEvery
}

// anyDeleted looks only at the disk that this run uses, so as not to wake another or wait for a server.
func anyDeleted(state string, own owner) bool {
	dirs, _ := listPrivateDirs(state)
	for _, i := range rand.Perm(len(dirs))[:min(len(dirs), sampleSize)] {
		other := ownerOf(dirs[i])
		if other.volume == own.volume && other.deleted() && unused(dirs[i]) {
			return true
		}
	}
	return false
}

func unused(dir string) bool {
	lock, err := openLock(dir, 0, exclusively)
	if err != nil {
		return false
	}
	_ = lock.Close()
	return true
}
