package guard

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A listing is the names in a directory that matter to a survey. It holds while the directory
// keeps its change time, which any new, removed or renamed name moves and no command can set.
type listing struct {
	state dirState
	// marks are those that a repository has. A slash follows each name.
	dirs, marks string
}

type dirState struct{ device, inode, changed uint64 }

func stateOf(stat *unix.Stat_t) dirState {
	return dirState{stat.Dev, stat.Ino, uint64(stat.Ctim.Nano())}
}

// listings spare a survey the directories that have not changed, from run to run. Nil remembers nothing.
type listings struct {
	file   string
	byPath map[string]listing
	// met has those that a survey has come to, and so drops the directories that are gone.
	met map[string]listing
	// unsaved counts the names read for listings that the file lacks.
	unsaved  int
	reliable map[uint64]bool
}

const (
	listingsFormat = "cordon listings 1\x00"
	// worthSaving is how many names take about as long to read as the file does to write.
	worthSaving = 2000
	// settledAfter is more than a tick of a file system's clock, within which two changes look like one.
	settledAfter = 2 * time.Second
)

// keepsTime reports whether a directory's file system is known to note every change.
func (l *listings) keepsTime(dir string, device uint64) bool {
	reliable, known := l.reliable[device]
	if !known {
		reliable = hasLocalTimes(dir)
		l.reliable[device] = reliable
	}
	return reliable
}

// dropChanged must begin each survey. It is most of a survey's work, so the cores share it.
func (l *listings) dropChanged() {
	if l == nil {
		return
	}
	const leastShare = 256
	dirs := slices.Collect(maps.Keys(l.byPath))
	share := max(leastShare, len(dirs)/runtime.NumCPU()+1)
	changed := make([]bool, len(dirs))
	var checking sync.WaitGroup
	for start := 0; start < len(dirs); start += share {
		checking.Go(func() {
			for i := start; i < min(start+share, len(dirs)); i++ {
				changed[i] = l.hasChanged(dirs[i])
			}
		})
	}
	checking.Wait()
	for i, dir := range dirs {
		if changed[i] {
			delete(l.byPath, dir)
		}
	}
}

func (l *listings) hasChanged(dir string) bool {
	var stat unix.Stat_t
	return unix.Lstat(dir, &stat) != nil || stateOf(&stat) != l.byPath[dir].state
}

// of returns a directory's listing. read makes it anew, and says how many names there were, or -1 if it failed.
func (l *listings) of(dir string, read func(dir string) (listing, int)) listing {
	if l == nil {
		fresh, _ := read(dir)
		return fresh
	}
	if known, ok := l.byPath[dir]; ok {
		l.met[dir] = known
		return known
	}
	var stat unix.Stat_t
	err := unix.Lstat(dir, &stat)
	settled := time.Since(time.Unix(stat.Ctim.Unix())) > settledAfter
	fresh, names := read(dir)
	fresh.state = stateOf(&stat)
	whole := err == nil && names >= 0 && stat.Mode&0o500 == 0o500
	if whole && settled && l.keepsTime(dir, stat.Dev) {
		l.byPath[dir], l.met[dir] = fresh, fresh
		l.unsaved += names
	}
	return fresh
}

// loadListings takes a file that is missing, damaged or of another format for an empty one.
func loadListings(file string) *listings {
	l := &listings{file: file, byPath: map[string]listing{}, met: map[string]listing{}, reliable: map[uint64]bool{}}
	data, _ := os.ReadFile(file)
	end := len(data) - crc32.Size
	if end < len(listingsFormat) || !bytes.HasPrefix(data, []byte(listingsFormat)) {
		return l
	}
	if crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return l
	}
	rest := string(data[len(listingsFormat):end])
	text := func() (field string) {
		field, rest, _ = strings.Cut(rest, "\x00")
		return field
	}
	number := func() (n uint64) {
		if len(rest) >= 8 {
			n, rest = binary.LittleEndian.Uint64([]byte(rest[:8])), rest[8:]
		}
		return n
	}
	for rest != "" {
		dir := text()
		l.byPath[dir] = listing{dirs: text(), marks: text(), state: dirState{number(), number(), number()}}
	}
	return l
}

// save has no failure to report: the next survey reads the directories again.
func (l *listings) save() {
	if l == nil || l.unsaved < worthSaving {
		return
	}
	data := []byte(listingsFormat)
	for dir, one := range l.met {
		for _, field := range []string{dir, one.dirs, one.marks} {
			data = append(append(data, field...), 0)
		}
		for _, n := range []uint64{one.state.device, one.state.inode, one.state.changed} {
			data = binary.LittleEndian.AppendUint64(data, n)
		}
	}
	temp := l.file + "." + rand.Text()
	data = binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	err := os.WriteFile(temp, data, 0o600)
	if err == nil {
		err = os.Rename(temp, l.file)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	l.unsaved = 0
}
