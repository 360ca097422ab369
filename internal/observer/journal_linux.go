package observer

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/guard"
)

// A journal can take back what git does to a working tree. Git writes no file in
// place: it removes names and makes new ones. A removed file is kept open.
type journal struct {
	entries []journalEntry
	// room is how many more files may be kept open, once counted is set.
	room    int
	counted bool
}

type journalEntry struct {
	*place
	// made is set for a new name. Otherwise the name was removed, and had this file or link target.
	made   bool
	file   *os.File
	target string
}

// maxJournal bounds the entries. A rollback leaves git's further changes as they are.
const maxJournal = 1 << 17

func (j *journal) note(o *Observer, e edit) {
	entry := journalEntry{place: e.place}
	switch {
	case len(j.entries) >= maxJournal || !e.WritesHost():
		return
	case e.makesName() && !e.exists():
		entry.made = true
	case e.change != guard.Remove || !e.exists():
		return
	case e.is(unix.S_IFLNK):
		entry.target, _ = os.Readlink(e.file)
	case e.is(unix.S_IFREG):
		entry.file = j.keepOpen(o, e.path)
	}
	j.entries = append(j.entries, entry)
}

func (j *journal) keepOpen(o *Observer, path string) *os.File {
	if !j.counted {
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only for a bad argument
		j.room, j.counted = int(min(limit.Cur/2, maxJournal)), true
	}
	if j.room == 0 {
		return nil
	}
	var file *os.File
	o.inFolder(path, func(dir int, name string) error {
		fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err == nil {
			file = os.NewFile(uintptr(fd), path)
			j.room--
		}
		return err
	})
	return file
}

// rollBack goes on past a failure, to restore all that it can.
func (j *journal) rollBack(o *Observer) {
	defer o.letGo()
	o.collect(time.Now())
	for _, entry := range slices.Backward(j.entries) {
		change := guard.Replace
		if entry.made {
			change = guard.Remove
		} else if entry.is(unix.S_IFDIR) {
			change = guard.Create
		}
		// Other processes may have rearranged the directories since, to make this a hook's name.
		if o.stoppedBy(edit{place: entry.place, change: change}) != "" {
			continue
		}
		o.contest(entry.path)
		o.inFolder(entry.path, entry.undo)
	}
}

func (e journalEntry) undo(dir int, name string) error {
	switch {
	case e.made:
		err := unlink(dir, name, false)
		if errors.Is(err, unix.EISDIR) {
			return unlink(dir, name, true)
		}
		return err
	case e.is(unix.S_IFDIR):
		return unix.Mkdirat(dir, name, e.stat.Mode&0o777)
	case e.is(unix.S_IFLNK):
		return unix.Symlinkat(e.target, dir, name)
	case e.file == nil:
		return unix.EMFILE
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	restored := os.NewFile(uintptr(fd), name)
	_, err = io.Copy(restored, e.file)
	return errors.Join(err, unix.Fchmod(fd, e.stat.Mode&0o777), restored.Close())
}

func (j *journal) close() {
	for _, entry := range j.entries {
		_ = entry.file.Close() // nil for most
	}
	j.entries = nil
}
