package guard

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// ErrHarmful is the error for a change of git settings that is not known to be harmless.
var ErrHarmful = errors.New("the settings could make git run a program")

// Vets reports whether path is a git config file that changes only through
// [Guard.ReplaceConfig].
func (g *Guard) Vets(path string) bool {
	if !gitrepo.IsConfig(filepath.Base(path)) || g.rules.Opened(path) || g.rules.Previewed(path) {
		return false
	}
	if !g.rules.ChangesHost(path) && !g.rules.OnlyGitProtects(path) {
		return false
	}
	return g.isOrWillBeGitDir(paths.Parent(path))
}

// ReplaceConfig stands in for the rename of a lock file onto a config file in
// the same directory. It writes the bytes that it judged, because the command may
// still have the lock file open.
func (g *Guard) ReplaceConfig(lock, path string) error {
	if !g.watch(paths.Parent(path)) {
		return ErrHarmful
	}
	after, err := read(lock)
	if err != nil {
		return ErrHarmful
	}
	before, err := read(path)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return ErrHarmful
	}
	// The command edited a masked copy, whose stand-ins must not replace the person's secrets.
	after, err = g.rules.Unmask(path, before, after)
	if err != nil || !g.harmless(path, before, after) {
		return ErrHarmful
	}
	dir, err := paths.OpenDir(paths.Parent(path))
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if g.names[path] != 0 {
		// In place: a rename would undo the read-only mount, in other runs too.
		err = write(dir, filepath.Base(path), 0, 0, after)
	} else {
		err = replace(dir, filepath.Base(path), paths.StampOf(lock).Mode&0o777, after)
	}
	if err != nil {
		return err
	}
	if _, protected := g.names[path]; protected {
		g.adopt(path)
	}
	return unix.Unlinkat(dir, filepath.Base(lock), 0)
}

func (g *Guard) harmless(path string, before, after []byte) bool {
	dir := paths.Parent(path)
	if repo := g.rules.Repo; repo != nil && (dir == repo.Common || dir == repo.Dir) {
		return gitrepo.HarmlessChange(before, after, nil)
	}
	// A submodule names its working tree.
	return gitrepo.HarmlessChange(before, after, func(tree string) bool {
		return g.mayCheckOutIn(gitrepo.Resolve(dir, tree))
	})
}

// mayCheckOutIn is false of a git directory, where a checkout could bring hooks.
func (g *Guard) mayCheckOutIn(tree string) bool {
	if tree == "" || !g.rules.ChangesHost(tree) {
		return false
	}
	return !g.inGitDir(tree) && !gitrepo.IsGitDir(tree)
}

func (g *Guard) inGitDir(path string) bool {
	return gitrepo.InDotGit(path) || g.rules.Repo != nil && paths.Within(path, g.rules.Repo.Common)
}

// read follows no symlink and does not hang on a pipe.
func read(path string) ([]byte, error) {
	file, err := paths.OpenNoLinks(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return paths.ReadRegular(file, gitrepo.MaxConfig)
}

func replace(dir int, name string, mode uint32, data []byte) error {
	temp := name + "." + rand.Text()
	err := write(dir, temp, unix.O_CREAT|unix.O_EXCL, mode, data)
	if err == nil {
		err = unix.Renameat(dir, temp, dir, name)
	}
	if err != nil {
		_ = unix.Unlinkat(dir, temp, 0)
	}
	return err
}

func write(dir int, name string, flags int, mode uint32, data []byte) error {
	fd, err := unix.Openat(dir, name, flags|unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	// Blank lines cover the old end, so that the file is valid before it is cut.
	var old unix.Stat_t
	_ = unix.Fstat(fd, &old) // the descriptor is open
	padding := strings.Repeat("\n", max(int(old.Size)-len(data), 0))
	_, err = file.WriteString(string(data) + padding)
	if err == nil {
		err = file.Truncate(int64(len(data)))
	}
	return errors.Join(err, file.Close())
}
