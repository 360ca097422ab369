package broker

import (
	"bytes"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A draft is a file in memory that the command writes in place of a protected one.
type draft struct {
	// edit is the one that made the draft. denial and needs are what that would have been reported as.
	edit   edit
	denial cordon.Denial
	needs  []access.Need

	file  *os.File
	inode uint64
	// original is the content of the protected file.
	original []byte
	// versions are the contents that the draft may grow into.
	versions [][]byte
	// accepts is set for a draft that is vetted, and says which other contents it may have.
	accepts func(content []byte) bool
	// owner is the process that began the change, and has to complete it. closer is a thread that is closing the file.
	owner  int
	closer int32

	// temporary is set for a new name, which the command is expected to rename onto a protected file.
	temporary bool
	// inUse is set while the command may have the file open.
	inUse bool
	// rewritten is set once the command has emptied or written the file, and remade if it has removed it before.
	rewritten, remade bool
	removed           bool
	// refused is set once a write has failed and been reported.
	refused bool
}

func newDraft(e edit, original []byte) (*draft, error) {
	fd, err := unix.MemfdCreate("draft", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	d := &draft{edit: e, file: os.NewFile(uintptr(fd), e.Path), original: original}
	_, err = d.file.Write(original)
	if err != nil {
		_ = d.file.Close()
		return nil, err
	}
	d.inode = d.stat().Ino
	d.giveMode(e.Stat.Mode & 0o7777)
	_ = unix.UtimesNano(d.procPath(), []unix.Timespec{e.Stat.Atim, e.Stat.Mtim}) // only fstat shows them
	return d, nil
}

func (d *draft) procPath() string { return notify.FDPath(int(d.file.Fd())) }

func (d *draft) stat() (stat unix.Stat_t) {
	_ = unix.Fstat(int(d.file.Fd()), &stat) // the descriptor is open
	return stat
}

func (d *draft) mode() uint32 { return d.stat().Mode & 0o7777 }

func (d *draft) giveMode(mode uint32) {
	_ = unix.Fchmod(int(d.file.Fd()), mode) // the file is our own
}

// content returns a copy, which is cut short past the size of any version.
func (d *draft) content() []byte {
	content := make([]byte, min(d.stat().Size, guard.MaxTracked+1))
	n, _ := io.ReadFull(io.NewSectionReader(d.file, 0, int64(len(content))), content)
	return content[:n]
}

// open returns a descriptor for the command, with an offset of its own.
func (d *draft) open(how notify.Opening) (int, error) {
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_TRUNC | unix.O_NONBLOCK
	// A new file can be written whatever its mode.
	mode := d.mode()
	_ = unix.Fchmod(int(d.file.Fd()), 0o600)
	defer unix.Fchmod(int(d.file.Fd()), mode) //nolint:errcheck // the file is our own
	return unix.Open(d.procPath(), int(how.Flags&kept)|unix.O_CLOEXEC, 0)
}

// hasWriters asks for a read lease, which the kernel refuses while a file is open or mapped for writing.
// The descriptor that memfd_create returned does not count.
func (d *draft) hasWriters() bool {
	_, err := unix.FcntlInt(d.file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(d.file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err != nil
}

// unchanged reports whether the draft stands for no change, if the command does nothing more.
func (d *draft) unchanged() bool {
	if d.temporary || d.removed {
		return d.temporary && d.removed
	}
	return d.hasMode(d.edit.Stat.Mode) && bytes.Equal(d.content(), d.original)
}

func (d *draft) hasMode(wanted uint32) bool { return d.mode() == wanted&0o7777 }

// pending reports whether the draft has a change that is yet to be undone or denied.
func (d *draft) pending() bool { return !d.refused && !d.unchanged() }

// isWhole reports whether the draft's content is one of its versions.
func (d *draft) isWhole() bool {
	content := d.content()
	if d.isVetted() {
		return d.unchanged() || d.accepts(content)
	}
	return slices.ContainsFunc(d.versions, func(version []byte) bool { return bytes.Equal(content, version) })
}

// strays reports whether the draft has bytes that none of its versions has.
func (d *draft) strays() bool {
	content := d.content()
	if d.mayBeAccepted(content) {
		return false
	}
	return !slices.ContainsFunc(d.versions, func(version []byte) bool { return canGrowInto(content, version) })
}

// canGrowInto takes a zero byte for one that has yet to be written.
func canGrowInto(content, version []byte) bool {
	if len(content) > len(version) {
		return false
	}
	if bytes.HasPrefix(version, content) {
		return true
	}
	for i, b := range content {
		if b != 0 && b != version[i] {
			return false
		}
	}
	return true
}
