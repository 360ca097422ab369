package cachemount

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// holderPrefix starts the name of a holder file. Each run has one, with a link in an overlay's directory for as long as
// it may keep that overlay mounted. A killed run leaves its links, and its processes outlive its locks by a moment.
const holderPrefix = "holder-"

// A holder is this run's holder file.
type holder struct {
	name string
	file *os.File
}

// An offer is the content of a holder file, before its mounts. It says where in /proc a run keeps its overlays.
type offer struct {
	Peer                   peer
	PID, Namespace, Mounts int64
}

// An offeredMount has the descriptor for the overlay whose directory has this inode.
type offeredMount struct {
	SourceInode uint64
	Mount       int64
}

// A peer is what two runs must have in common to share a mount: the process ID must mean the same to both,
// and the overlay takes files only from the user and group that are mapped where it was made.
type peer struct {
	PIDNamespace, UserNamespace uint64
	UID, GID                    int64
}

// The locks on a holder file, by the byte that each covers. The kernel drops them when their process dies.
const (
	// offerLock is held by the run for as long as the descriptors in its offer are open.
	offerLock = iota
	// borrowLock is held by another run while it has the offered namespace open.
	borrowLock
)

var (
	errNoOffer = errors.New("the run makes no offer")
	errForeign = errors.New("the cache is in use by a run that this process cannot share with")
)

func thisPeer() peer {
	var pid, user unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &pid) // without /proc nothing can be borrowed anyway
	_ = unix.Stat("/proc/self/ns/user", &user)
	return peer{PIDNamespace: pid.Ino, UserNamespace: user.Ino, UID: int64(os.Geteuid()), GID: int64(os.Getegid())}
}

func setLock(file *os.File, which int64, kind int16) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: which, Len: 1})
}

// lockedByOther is also true if it cannot tell.
func lockedByOther(file *os.File, which int64) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: which, Len: 1}
	err := unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock)
	return err != nil || lock.Type != unix.F_UNLCK
}

// linkInto makes the file the first time. One inode for all caches is quicker than one for each.
func (h *holder) linkInto(dir int) (err error) {
	if h.file != nil {
		self := fmt.Sprintf("/proc/self/fd/%d", h.file.Fd())
		return unix.Linkat(unix.AT_FDCWD, self, dir, h.name, unix.AT_SYMLINK_FOLLOW)
	}
	h.file, err = openHolder(dir, h.name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
	return err
}

// openHolder goes by the directory's descriptor, as `cordon clean` may have put another in its place.
func openHolder(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (h *holder) makeOffer(namespace int, mounts []offeredMount) error {
	o := offer{Peer: thisPeer(), PID: int64(os.Getpid()), Namespace: int64(namespace), Mounts: int64(len(mounts))}
	err := errors.Join(binary.Write(h.file, binary.NativeEndian, o), binary.Write(h.file, binary.NativeEndian, mounts))
	if err != nil {
		return err
	}
	return setLock(h.file, offerLock, unix.F_WRLCK)
}

func (h *holder) endOffer() {
	if h.file != nil {
		_ = setLock(h.file, offerLock, unix.F_UNLCK)
	}
}

func (h *holder) hasBorrower() bool { return h.file != nil && lockedByOther(h.file, borrowLock) }

// readOffer returns a holder file's offer, and the descriptor in it for one overlay.
func readOffer(file *os.File, sourceInode uint64) (o offer, mount int64, err error) {
	if err := binary.Read(file, binary.NativeEndian, &o); err != nil {
		return o, -1, err
	}
	for range o.Mounts {
		var m offeredMount
		if err := binary.Read(file, binary.NativeEndian, &m); err != nil {
			return o, -1, err
		}
		if m.SourceInode == sourceInode {
			return o, m.Mount, nil
		}
	}
	return o, -1, errNoOffer
}

// A loan is another run's mount and the namespace that it is in, opened by this process.
type loan struct {
	holder           *os.File
	namespace, mount int
	namespaceID      uint64
}

// takeOffer takes over another run's holder file.
func takeOffer(holder *os.File, sourceInode uint64) (*loan, error) {
	l := &loan{holder: holder, namespace: -1, mount: -1}
	err := l.open(sourceInode)
	// Only an offer that stood throughout vouches for the process ID and the descriptors.
	if !lockedByOther(holder, offerLock) {
		err = errNoOffer
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *loan) open(sourceInode uint64) error {
	if err := setLock(l.holder, borrowLock, unix.F_RDLCK); err != nil {
		return err
	}
	if !lockedByOther(l.holder, offerLock) {
		return errNoOffer
	}
	o, mount, err := readOffer(l.holder, sourceInode)
	if err != nil {
		return err
	}
	if o.Peer != thisPeer() {
		return errForeign
	}
	l.mount, err = unix.Open(fmt.Sprintf("/proc/%d/fd/%d", o.PID, mount), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	l.namespace, err = openNamespace(fmt.Sprintf("/proc/%d/fd/%d", o.PID, o.Namespace))
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	err = unix.Fstat(l.namespace, &stat)
	l.namespaceID = stat.Ino
	return err
}

// openNamespace looks before it opens: if the offer has just ended, the number may stand for a pipe or a device.
func openNamespace(path string) (int, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fd)
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil || fs.Type != unix.NSFS_MAGIC {
		return -1, errNoOffer
	}
	return unix.Open(fmt.Sprintf("/proc/self/fd/%d", fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func (l *loan) close() {
	_ = unix.Close(l.mount) // either may be -1
	_ = unix.Close(l.namespace)
	_ = l.holder.Close() // last, as it has the borrowLock
}
