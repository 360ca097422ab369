package observer

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// In a preview a layer stands in for the host's folder, also for what the observer does itself.

// A Layer is a descriptor for the top of one, with nothing mounted in it.
type Layer struct {
	Path string
	Top  int
}

func (o *Observer) layerOf(path string) (top int, rest string, found bool) {
	for _, layer := range o.Layers {
		if paths.Within(path, layer.Path) {
			return layer.Top, "." + path[len(layer.Path):], true
		}
	}
	return -1, "", false
}

// holdsLayer reports whether renaming a folder would take a layer's real files along.
func (o *Observer) holdsLayer(path string) bool {
	return slices.ContainsFunc(o.Layers, func(layer Layer) bool { return paths.Within(layer.Path, path) })
}

// named returns the name by which this process reaches what stands for the host's file.
func (o *Observer) named(path string) string {
	if top, rest, found := o.layerOf(path); found {
		return "/proc/self/fd/" + strconv.Itoa(top) + "/" + rest
	}
	return path
}

// openDir is [paths.OpenDir] for that.
func (o *Observer) openDir(path string) (int, error) {
	if top, rest, found := o.layerOf(path); found {
		return unix.Openat2(top, rest, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	}
	return paths.OpenDir(path)
}

// carries reports whether a rename is done by [carry] where the kernel will not. No guard
// has watched a layer, so nothing goes from there to the host in this way.
func (o *Observer) carries(from, to *place) bool {
	return (o.Rules.Previewed(from.path) || o.Rules.Previewed(to.path)) && !o.Rules.ChangesHost(from.path) && !o.Rules.ChangesHost(to.path)
}

// carry is a rename that also leaves a file system, and moves a folder that an
// overlay has from below: without privilege, overlayfs refuses that.
func carry(fromDir int, from string, toDir int, to string, flags uint) error {
	if err := unix.Renameat2(fromDir, from, toDir, to, flags); !errors.Is(err, unix.EXDEV) {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstatat(fromDir, from, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	temp := ".cordon-" + rand.Text()
	folder := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	err := makeLike(fromDir, from, toDir, temp, &stat)
	if err == nil {
		// Empty, so that the kernel judges the new name before anything has moved.
		err = unix.Renameat2(toDir, temp, toDir, to, flags)
	}
	if err != nil {
		_ = unlink(toDir, temp, folder)
		return err
	}
	if folder {
		if err := carryContent(fromDir, from, toDir, to, stat.Mode&0o7777); err != nil {
			// A rename that fails leaves all under the old name.
			_ = carryContent(toDir, to, fromDir, from, stat.Mode&0o7777)
			_ = unlink(toDir, to, true)
			return err
		}
	}
	_ = unix.Fchownat(toDir, to, int(stat.Uid), int(stat.Gid), unix.AT_SYMLINK_NOFOLLOW) // only root keeps another's
	_ = unix.UtimesNanoAt(toDir, to, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	return unlink(fromDir, from, folder)
}

func unlink(dir int, name string, folder bool) error {
	if folder {
		return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(dir, name, 0)
}

// makeLike copies a file or link, or makes an empty folder.
func makeLike(fromDir int, from string, toDir int, to string, stat *unix.Stat_t) error {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return unix.Mkdirat(toDir, to, 0o700)
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(fromDir, from, target)
		if err != nil {
			return err
		}
		return unix.Symlinkat(string(target[:n]), toDir, to)
	case unix.S_IFREG:
		source, err := openIn(fromDir, from, unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer source.Close()
		copied, err := openIn(toDir, to, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
		if err != nil {
			return err
		}
		_, err = io.Copy(copied, io.LimitReader(source, stat.Size))
		return errors.Join(err, copied.Chmod(os.FileMode(stat.Mode&0o777)), copied.Close())
	}
	return unix.EXDEV
}

func openIn(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func carryContent(fromDir int, from string, toDir int, to string, mode uint32) error {
	if mode&0o700 != 0o700 {
		chmodIn(fromDir, from, mode|0o700)
	}
	source, err := openIn(fromDir, from, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := openIn(toDir, to, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer target.Close()
	names, err := source.Readdirnames(-1)
	for i := 0; i < len(names) && err == nil; i++ {
		err = carryInner(int(source.Fd()), int(target.Fd()), names[i])
	}
	return errors.Join(err, unix.Fchmod(int(target.Fd()), mode))
}

// carryInner opens up a folder meanwhile: giving it another parent needs the right to write it, and renaming the one around it does not.
func carryInner(fromDir, toDir int, name string) (err error) {
	var stat unix.Stat_t
	if unix.Fstatat(fromDir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR || stat.Mode&0o700 == 0o700 {
		return carry(fromDir, name, toDir, name, unix.RENAME_NOREPLACE)
	}
	chmodIn(fromDir, name, stat.Mode&0o7777|0o700)
	if err = carry(fromDir, name, toDir, name, unix.RENAME_NOREPLACE); err != nil {
		toDir = fromDir
	}
	chmodIn(toDir, name, stat.Mode&0o7777)
	return err
}

func chmodIn(dir int, name string, mode uint32) {
	onFile(dir, name, func(path string) error { return unix.Chmod(path, mode) })
}
