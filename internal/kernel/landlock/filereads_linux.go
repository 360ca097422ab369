package landlock

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// FileReads lists the files and trees in which a file can be opened for reading, for a thread that gets a view of
// its own. Directories can be listed anywhere.
type FileReads struct {
	// Entries and OnHost are found before the view is built, and InView after.
	Entries        []Entries
	OnHost, InView []string
}

// Entries are names in one directory.
type Entries struct {
	Dir   string
	Names []string
}

// Limited is false for the zero value, which allows all.
func (f FileReads) Limited() bool { return len(f.Entries)+len(f.OnHost)+len(f.InView) > 0 }

// AllowAllFileReads lifts that limit.
func (r Ruleset) AllowAllFileReads() error { return r.allowEach([]string{"/"}, readFile) }

// allowEntries takes three syscalls for each, as there can be hundreds. One that has gone is skipped.
func (r Ruleset) allowEntries(entries Entries) error {
	dir, err := openPath(entries.Dir)
	if err != nil {
		return nil
	}
	defer unix.Close(dir)
	for _, name := range entries.Names {
		fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		err = r.add(fd, readFile)
		_ = unix.Close(fd)
		if err != nil {
			return fmt.Errorf("add a Landlock rule for %s in %s: %w", name, entries.Dir, err)
		}
	}
	return nil
}
