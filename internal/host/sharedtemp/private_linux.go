package sharedtemp

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// isPrivate is true of what only its owner can read. That is how programs keep a secret in /tmp, as sops and
// kubectl do while one is edited. The agents' file tools leave the mode to the umask, and their hooks claim the file.
func (s status) isPrivate() bool { return s.Mode&(unix.S_IRGRP|unix.S_IROTH) == 0 }

// isMktemps reports whether a name is one that mktemp makes up, which nobody can guess.
func isMktemps(name string) bool {
	random, _, _ := strings.Cut(strings.TrimPrefix(name, "tmp."), ".")
	return strings.HasPrefix(name, "tmp.") && len(random) >= len("XXXXXXXXXX")
}

// wasHandedOver decides whether a command may have something private that no tool of the agent's has reported.
// It may if mktemp has made the name up since a time, and the model has spelled it out: then it was told the name.
func (c Claims) wasHandedOver(path string, since time.Time, env []string) bool {
	name := filepath.Base(path)
	if !isMktemps(name) || !c.mentions().has(name) {
		return false
	}
	// As in KUBECONFIG=$(mktemp). A command can read many of its caller's variables.
	if slices.ContainsFunc(env, func(entry string) bool { return strings.Contains(entry, name) }) {
		return false
	}
	born, _ := birthOf(path)
	return !born.Before(since)
}

// birthOf returns the time of the last change where the file system has no other, and zero after an error.
func birthOf(path string) (_ time.Time, exact bool) {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME|unix.STATX_CTIME, &stat) != nil {
		return time.Time{}, false
	}
	born, exact := stat.Btime, stat.Mask&unix.STATX_BTIME != 0
	if !exact {
		born = stat.Ctime
	}
	return time.Unix(born.Sec, int64(born.Nsec)), exact
}

// The search of a directory gives up past these, as it delays the command and each find is a mount.
const (
	maxSearched = 20_000
	maxPrivate  = 1000
)

// A Search is what was found in a directory that is not private itself.
type Search struct {
	// Private has what must be hidden there: the user's private files, and the directories that cannot be listed.
	Private []string
	// Complete is false if there may be more, so that none of the directory can be shown.
	Complete bool
	entries  int
}

// Slow reports whether a command that does not need the directory should be spared it.
func (s Search) Slow() bool { return !s.Complete || len(s.Private) > 32 || s.entries > 1000 }

// PrivateIn searches a directory.
func PrivateIn(dir string) (s Search) {
	for dirs := []string{dir}; len(dirs) > 0; dirs = dirs[1:] {
		entries, err := readDir(dirs[0], maxSearched-s.entries+1)
		if err != nil && mayPass(dirs[0]) {
			s.Private = append(s.Private, dirs[0])
			continue
		}
		s.entries += len(entries)
		if s.entries > maxSearched {
			return Search{}
		}
		for _, entry := range entries {
			path := filepath.Join(dirs[0], entry.Name())
			file := look(path)
			switch {
			case file.isUsers() && file.isPrivate():
				s.Private = append(s.Private, path)
			case file.is(unix.S_IFDIR): // another user's can hold this user's files
				dirs = append(dirs, path)
			}
		}
	}
	if len(s.Private) > maxPrivate {
		return Search{}
	}
	s.Complete = true
	return s
}

// mayPass is false only if a command certainly cannot reach what is in a directory.
func mayPass(dir string) bool {
	err := unix.Access(dir, unix.X_OK)
	return !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.ENOENT)
}

// holdsSocket tells the directory of a service, such as an ssh-agent's.
func holdsSocket(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Type() == fs.ModeSocket })
}
