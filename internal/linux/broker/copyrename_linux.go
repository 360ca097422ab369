package broker

import (
	"crypto/rand"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// renameOrCopy is a rename that also leaves a file system, and moves a directory that an
// overlay has from below: without privilege, overlayfs refuses that.
func renameOrCopy(fromDir int, from string, toDir int, to string, flags uint) error {
	err := unix.Renameat2(fromDir, from, toDir, to, flags)
	if !errors.Is(err, unix.EXDEV) {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstatat(fromDir, from, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	temp := ".cordon-" + rand.Text()
	isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	err = makeLike(fromDir, from, toDir, temp, &stat)
	if err == nil {
		// Empty, so that the kernel judges the new name before anything has moved.
		err = unix.Renameat2(toDir, temp, toDir, to, flags)
	}
	if err != nil {
		_ = unlink(toDir, temp, isDir)
		return err
	}
	if isDir {
		if err := moveContent(fromDir, from, toDir, to, stat.Mode&0o7777); err != nil {
			// A rename that fails leaves all under the old name.
			_ = moveContent(toDir, to, fromDir, from, stat.Mode&0o7777)
			_ = unlink(toDir, to, true)
			return err
		}
	}
	_ = unix.Fchownat(toDir, to, int(stat.Uid), int(stat.Gid), unix.AT_SYMLINK_NOFOLLOW) // only root keeps another's
	_ = unix.UtimesNanoAt(toDir, to, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	return unlink(fromDir, from, isDir)
}

func unlink(dir int, name string, isDir bool) error {
	if isDir {
		return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(dir, name, 0)
}

// makeLike copies a file or symlink, or makes an empty directory.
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

func moveContent(fromDir int, from string, toDir int, to string, mode uint32) error {
	if mode&0o700 != 0o700 {
		chmodAt(fromDir, from, mode|0o700)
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
		err = moveEntry(int(source.Fd()), int(target.Fd()), names[i])
	}
	return errors.Join(err, unix.Fchmod(int(target.Fd()), mode))
}

// moveEntry opens up a directory meanwhile: giving it another parent needs the
// right to write it, and renaming the one around it does not.
func moveEntry(fromDir, toDir int, name string) error {
	var stat unix.Stat_t
	err := unix.Fstatat(fromDir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR || stat.Mode&0o700 == 0o700 {
		return renameOrCopy(fromDir, name, toDir, name, unix.RENAME_NOREPLACE)
	}
	chmodAt(fromDir, name, stat.Mode&0o7777|0o700)
	err = renameOrCopy(fromDir, name, toDir, name, unix.RENAME_NOREPLACE)
	if err != nil {
		toDir = fromDir
	}
	chmodAt(toDir, name, stat.Mode&0o7777)
	return err
}
