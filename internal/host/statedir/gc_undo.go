package statedir

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

const (
	undoDir = "undo"
	// usageFile has a running total, so that no run has to measure the others.
	usageFile = "usage"
	// SavedRecord is the file that is locked while a saved run is being written or used.
	SavedRecord = "record.json"
	// SavedTransaction is the directory of an undo that is under way, or was interrupted.
	SavedTransaction = "transaction"
)

// UndoDir returns where a tenant's saved runs are kept.
func UndoDir(state, tenant string) string { return filepath.Join(state, undoDir, nameFor(tenant)) }

type usage struct {
	total, maxTotal int64
	lifetime        time.Duration
	// evicted is when that was last begun, in Unix seconds.
	evicted int64
}

const usageFormat = "1 %20d %20d %20d %20d\n"

// updateUsage takes a file that is new or damaged for one with zeros.
func updateUsage(dir string, change func(*usage)) {
	file, err := os.OpenFile(filepath.Join(dir, usageFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	if filelock.Wait(file) != nil {
		return
	}
	var u usage
	text := make([]byte, 128)
	n, _ := file.Read(text)
	_, _ = fmt.Sscanf(string(text[:n]), "1 %d %d %d %d", &u.total, &u.maxTotal, &u.lifetime, &u.evicted)
	change(&u)
	_, _ = file.WriteAt(fmt.Appendf(nil, usageFormat, u.total, u.maxTotal, u.lifetime, u.evicted), 0)
}

// NoteSaved counts bytes that were added to an [UndoDir], and starts its eviction if that is due.
func NoteSaved(dir string, size, maxTotal int64, lifetime time.Duration) {
	due := false
	updateUsage(dir, func(u *usage) {
		now := time.Now().Unix()
		if u.evicted == 0 {
			u.evicted = now
		}
		u.total, u.maxTotal, u.lifetime = u.total+size, maxTotal, lifetime
		due = u.total > maxTotal || time.Since(time.Unix(u.evicted, 0)).Abs() > collectEvery
		if due {
			u.total, u.evicted = 0, now // the eviction adds what it leaves
		}
	})
	if due {
		startEvictor(dir)
	}
}

// EvictSaved removes the saved runs that have not been used for their lifetime. If the rest are
// over their limit it removes the oldest, and enough that it need not come again at once.
func EvictSaved(dir string) {
	var u usage
	updateUsage(dir, func(now *usage) {
		u = *now
		now.total, now.evicted = 0, time.Now().Unix()
	})
	runs := savedRuns(dir)
	var total int64
	for _, run := range runs {
		total += run.size
	}
	room := u.maxTotal
	if total > room {
		room -= room / 4
	}
	_, err := os.Lstat(filepath.Join(dir, SavedTransaction))
	mayEvict := u.maxTotal > 0 && err != nil // an interrupted undo needs its runs
	for i, run := range runs {
		isNewest := i == len(runs)-1
		due := time.Since(run.used) > u.lifetime || total > room && !isNewest
		if !mayEvict || !due {
			continue
		}
		if _, err := RemoveSaved(run.dir); err == nil {
			total -= run.size
		}
	}
	updateUsage(dir, func(now *usage) { now.total += total })
}

// savedRuns returns the oldest first, and removes what a killed removal has left.
func savedRuns(dir string) (runs []candidate) {
	for _, path := range children(dir) {
		switch name := filepath.Base(path); {
		case strings.HasPrefix(name, trashPrefix):
			_ = Remove(path)
		case name != usageFile && name != SavedTransaction:
			runs = append(runs, candidate{dir: path, used: modified(path), size: diskUse(path)})
		}
	}
	slices.SortFunc(runs, func(a, b candidate) int { return a.used.Compare(b.used) })
	return runs
}

// diskUse counts at least a block for each name.
func diskUse(dir string) (size int64) {
	const block = 4096
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // it is being removed
		}
		if info, err := entry.Info(); err == nil {
			size += max(info.Size(), block)
		}
		return nil
	})
	return size
}

// ErrInUse means that a saved run is being written or used.
var ErrInUse = errInUse

// RemoveSaved removes one saved run, and returns the bytes that it held.
func RemoveSaved(dir string) (size int64, err error) {
	if lock, err := os.Open(filepath.Join(dir, SavedRecord)); err == nil {
		free := filelock.Try(lock)
		_ = lock.Close() // Windows moves no directory with an open file
		if !free {
			return 0, ErrInUse
		}
	}
	trash := filepath.Join(filepath.Dir(dir), trashPrefix+filepath.Base(dir))
	if err := os.Rename(dir, trash); err != nil {
		return 0, err
	}
	return removeTree(trash)
}
