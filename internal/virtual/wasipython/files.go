package wasipython

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	wasi "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"

	"github.com/cordon-run/cordon/internal/virtual/vfs"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
)

// files is the file system as wazero wants it, from root down.
type files struct {
	wasi.UnimplementedFS
	view vlink.View
	root string
}

// wazero's own table differs by system. It has no number for a full disk.
var errnos = map[syscall.Errno]wasi.Errno{
	syscall.EACCES:       wasi.EACCES,
	syscall.EBADF:        wasi.EBADF,
	syscall.EBUSY:        wasi.EPERM,
	syscall.EEXIST:       wasi.EEXIST,
	syscall.EINVAL:       wasi.EINVAL,
	syscall.EISDIR:       wasi.EISDIR,
	syscall.ELOOP:        wasi.ELOOP,
	syscall.ENAMETOOLONG: wasi.ENAMETOOLONG,
	syscall.ENOENT:       wasi.ENOENT,
	syscall.ENOTDIR:      wasi.ENOTDIR,
	syscall.ENOTEMPTY:    wasi.ENOTEMPTY,
	syscall.EROFS:        wasi.EROFS,
}

func errno(err error) wasi.Errno {
	if err == nil || errors.Is(err, io.EOF) {
		return 0
	}
	if number, _ := errors.AsType[syscall.Errno](err); errnos[number] != 0 {
		return errnos[number]
	}
	return wasi.EIO
}

func stat(info fs.FileInfo, err error) (sys.Stat_t, wasi.Errno) {
	if err != nil {
		return sys.Stat_t{}, errno(err)
	}
	at := info.ModTime().UnixNano()
	return sys.Stat_t{
		Ino:   info.(vfs.Info).NodeID,
		Mode:  info.Mode(),
		Nlink: 1,
		Size:  info.Size(),
		Atim:  at,
		Mtim:  at,
		Ctim:  at,
	}, 0
}

var flags = map[wasi.Oflag]int{
	wasi.O_RDWR: os.O_RDWR, wasi.O_WRONLY: os.O_WRONLY, wasi.O_APPEND: os.O_APPEND,
	wasi.O_CREAT: os.O_CREATE, wasi.O_EXCL: os.O_EXCL, wasi.O_TRUNC: os.O_TRUNC,
}

// OpenFile and Mkdir take the usual permissions, as WASI passes none.
func (f *files) OpenFile(name string, given wasi.Oflag, _ fs.FileMode) (wasi.File, wasi.Errno) {
	flag := 0
	for theirs, ours := range flags {
		if given&theirs != 0 {
			flag |= ours
		}
	}
	if given&wasi.O_NOFOLLOW != 0 {
		if _, err := f.view.Readlink(f.root + name); err == nil {
			return nil, wasi.ELOOP
		}
	}
	opened, err := f.view.Open(f.root+name, flag, 0o666)
	if err != nil {
		return nil, errno(err)
	}
	return &file{files: f, name: name, file: opened, appends: given&wasi.O_APPEND != 0}, 0
}

func (f *files) Mkdir(name string, _ fs.FileMode) wasi.Errno {
	return errno(f.view.Mkdir(f.root+name, 0o777))
}

func (f *files) Stat(name string) (sys.Stat_t, wasi.Errno) {
	return stat(f.view.Stat(f.root+name, true))
}

func (f *files) Lstat(name string) (sys.Stat_t, wasi.Errno) {
	return stat(f.view.Stat(f.root+name, false))
}

func (f *files) Rename(from, to string) wasi.Errno {
	return errno(f.view.Rename(f.root+from, f.root+to))
}
func (f *files) Rmdir(name string) wasi.Errno  { return f.remove(name, true, wasi.ENOTDIR) }
func (f *files) Unlink(name string) wasi.Errno { return f.remove(name, false, wasi.EISDIR) }

func (f *files) remove(name string, dir bool, otherKind wasi.Errno) wasi.Errno {
	name = f.root + name
	if !f.view.Outside(name) {
		if info, err := f.view.Stat(name, false); err == nil && info.IsDir() != dir {
			return otherKind
		}
	}
	return errno(f.view.Remove(name))
}

// chmodPrefix, with a mode after it, is the link that sitecustomize.py asks for in place of a chmod, which WASI lacks.
const chmodPrefix = "/dev/python/chmod-"

func (f *files) Link(name, link string) wasi.Errno {
	digits, isChmod := strings.CutPrefix(f.root+link, chmodPrefix)
	mode, err := strconv.ParseUint(digits, 8, 9)
	if !isChmod || err != nil {
		return wasi.ENOTSUP
	}
	return errno(f.chmod(f.root+name, fs.FileMode(mode)))
}

// chmod adds to the permissions if the new ones would keep the owner from reading. WASI's stat gives
// none, so such a mode was worked out from nothing, as by shutil.copy or with st_mode | 0o111.
func (f *files) chmod(name string, mode fs.FileMode) error {
	info, err := f.view.Stat(name, true)
	if err != nil {
		return err
	}
	if mode&0o400 == 0 {
		mode |= info.Mode().Perm()
	}
	if mode == info.Mode().Perm() {
		return nil
	}
	return f.view.Chmod(name, mode)
}

func (f *files) Symlink(target, name string) wasi.Errno {
	return errno(f.view.Symlink(target, f.root+name))
}

func (f *files) Readlink(name string) (string, wasi.Errno) {
	target, err := f.view.Readlink(f.root + name)
	return target, errno(err)
}

func (f *files) Utimens(name string, _, modified int64) wasi.Errno {
	var at time.Time
	if modified != wasi.UTIME_OMIT {
		at = time.Unix(0, modified)
	}
	return errno(f.view.Touch(f.root+name, at))
}
