package sharedtemp

import (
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

// wasHandedOver decides whether a command that names something private, and not the agent's, may have it.
// It may if mktemp has made the name up since a time: nobody can guess that, so the model was told it.
func wasHandedOver(path string, since time.Time, env []string) bool {
	name := filepath.Base(path)
	random, _, _ := strings.Cut(strings.TrimPrefix(name, "tmp."), ".")
	if !strings.HasPrefix(name, "tmp.") || len(random) < len("XXXXXXXXXX") {
		return false
	}
	// As in KUBECONFIG=$(mktemp). A command can read many of its caller's variables.
	if slices.ContainsFunc(env, func(entry string) bool { return strings.Contains(entry, name) }) {
		return false
	}
	return !birthOf(path).Before(since)
}

// birthOf returns the time of the last change where the file system has no other, and zero after an error.
func birthOf(path string) time.Time {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME|unix.STATX_CTIME, &stat) != nil {
		return time.Time{}
	}
	born := stat.Btime
	if stat.Mask&unix.STATX_BTIME == 0 {
		born = stat.Ctime
	}
	return time.Unix(born.Sec, int64(born.Nsec))
}

// PrivateIn returns what is private in a directory that is not.
// It starts at the top, and leaves out the depths of a large tree.
func PrivateIn(dir string) (private []string) {
	budget := 1000
	for dirs := []string{dir}; len(dirs) > 0 && budget > 0; dirs = dirs[1:] {
		names := list(dirs[0])
		names = names[:min(len(names), budget)]
		budget -= len(names)
		for _, name := range names {
			path := filepath.Join(dirs[0], name)
			file := look(path)
			switch {
			case !file.isUsers():
			case file.isPrivate():
				private = append(private, path)
			case file.is(unix.S_IFDIR):
				dirs = append(dirs, path)
			}
		}
	}
	return private
}

// holdsSocket tells the directory of a service, such as an ssh-agent's.
func holdsSocket(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Type() == fs.ModeSocket })
}
