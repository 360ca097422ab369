package broker

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/host/guard"
)

// A journal can take back what git does to a working tree. Git writes no file in
// place: it removes names and makes new ones. A removed file is kept open.
type journal struct {
	*sandbox
	receipts *receipts
	// state is the directory in which spill is made.
	state string

	entries []journalEntry
	open    []*os.File
	// spill has copies of the files that are too many to keep open, one after another.
	spill *os.File
}

type journalEntry struct {
	*place
	// made is set for a new name. Otherwise the name was removed, and had this content or symlink target.
	made    bool
	content io.Reader
	target  string
}

// maxJournal bounds the entries. A rollback leaves git's further changes as they are.
const maxJournal = 1 << 17

func (j *journal) note(e edit) {
	entry := journalEntry{place: e.place}
	switch {
	case len(j.entries) >= maxJournal || !e.WritesHost():
		return
	case e.makesName() && !e.Exists():
		entry.made = true
	case e.change != guard.Remove || !e.Exists():
		return
	case e.Is(unix.S_IFLNK):
		entry.target, _ = os.Readlink(e.HostFile)
	case e.Is(unix.S_IFREG):
		entry.content = j.keep(e.Path)
	}
	j.entries = append(j.entries, entry)
}

// keep returns nil for a file that cannot be read.
func (j *journal) keep(path string) io.Reader {
	var file *os.File
	j.inHostDir(path, func(dir int, name string) error {
		fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err == nil {
			file = os.NewFile(uintptr(fd), path)
		}
		return err
	})
	if file == nil {
		return nil
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only for a bad argument
	if uint64(len(j.open)) < limit.Cur/4 {
		j.open = append(j.open, file)
		return file
	}
	defer file.Close()
	return j.copy(file)
}

func (j *journal) copy(file *os.File) io.Reader {
	info, err := file.Stat()
	if err == nil && j.spill == nil {
		j.spill, err = os.OpenFile(j.state, os.O_RDWR|unix.O_TMPFILE, 0o600)
	}
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	start, _ := j.spill.Seek(0, io.SeekEnd)
	size, err := io.CopyN(j.spill, file, info.Size())
	if err != nil {
		return nil
	}
	return io.NewSectionReader(j.spill, start, size)
}

// rollBack goes on past a failure, to restore all that it can.
func (j *journal) rollBack() {
	defer j.clearCaches()
	j.receipts.collect(time.Now())
	for _, entry := range slices.Backward(j.entries) {
		change := guard.Replace
		if entry.made {
			change = guard.Remove
		} else if entry.Is(unix.S_IFDIR) {
			change = guard.Create
		}
		// Other processes may have rearranged the directories since, to make this a hook's name.
		if j.stoppedBy(edit{place: entry.place, change: change}) != "" {
			continue
		}
		j.receipts.contest(entry.Path)
		j.inHostDir(entry.Path, entry.undo)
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
	case e.Is(unix.S_IFDIR):
		return unix.Mkdirat(dir, name, e.Stat.Mode&0o777)
	case e.Is(unix.S_IFLNK):
		return unix.Symlinkat(e.target, dir, name)
	case e.content == nil:
		return unix.ENODATA
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	restored := os.NewFile(uintptr(fd), name)
	_, err = io.Copy(restored, e.content)
	return errors.Join(err, unix.Fchmod(fd, e.Stat.Mode&0o777), restored.Close())
}

func (j *journal) clear() {
	for _, file := range append(j.open, j.spill) {
		_ = file.Close() // spill is mostly nil
	}
	j.entries, j.open, j.spill = nil, nil, nil
}
