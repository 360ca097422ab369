package cachemount

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// An offer is the content of a holder file. It says where in /proc a run keeps its mount of the overlay.
type offer struct {
	Peer                  peer
	PID, Namespace, Mount int64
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

func makeOffer(holder *os.File, namespace, mount int) error {
	o := offer{Peer: thisPeer(), PID: int64(os.Getpid()), Namespace: int64(namespace), Mount: int64(mount)}
	if err := binary.Write(holder, binary.NativeEndian, o); err != nil {
		return err
	}
	return setLock(holder, offerLock, unix.F_WRLCK)
}

func endOffer(holder *os.File) { _ = setLock(holder, offerLock, unix.F_UNLCK) }

func hasBorrower(holder *os.File) bool { return lockedByOther(holder, borrowLock) }

// A loan is another run's mount and the namespace that it is in, opened by this process.
type loan struct {
	holder           *os.File
	namespace, mount int
	namespaceID      uint64
}

// takeOffer takes over another run's holder file.
func takeOffer(holder *os.File) (*loan, error) {
	l := &loan{holder: holder, namespace: -1, mount: -1}
	err := l.open()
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

func (l *loan) open() error {
	if err := setLock(l.holder, borrowLock, unix.F_RDLCK); err != nil {
		return err
	}
	if !lockedByOther(l.holder, offerLock) {
		return errNoOffer
	}
	var o offer
	if err := binary.Read(l.holder, binary.NativeEndian, &o); err != nil {
		return err
	}
	if o.Peer != thisPeer() {
		return errForeign
	}
	var err error
	l.mount, err = unix.Open(fmt.Sprintf("/proc/%d/fd/%d", o.PID, o.Mount), unix.O_PATH|unix.O_CLOEXEC, 0)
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
