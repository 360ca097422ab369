package mounts

import (
	"slices"

	"golang.org/x/sys/unix"
)

// Files are what the paths of a plan lead to on the host. Mounts and Landlock's rules go
// with files and not with names, so a view is right only for as long as these stay the same.
type Files struct {
	steps []Step
	host  map[string]identity
}

// An identity is zero for a path that leads nowhere.
type identity struct {
	device, inode      uint64
	mode, owner, group uint32
}

func identify(path string) identity {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat)
	return identity{stat.Dev, stat.Ino, stat.Mode, stat.Uid, stat.Gid}
}

// NoteFiles must come before the steps are carried out. others are further paths that must not change.
func NoteFiles(steps []Step, others []string) Files {
	f := Files{steps: steps, host: map[string]identity{}}
	others = slices.Clone(others)
	for _, step := range steps {
		others = append(append(others, step.Target, step.Source), step.Layers...)
	}
	for _, path := range others {
		if _, known := f.host[path]; !known && path != "" {
			f.host[path] = identify(path)
		}
	}
	return f
}

// StillShown reports whether the view below root is what the steps would make now.
func (f Files) StillShown(root int) bool {
	for path, before := range f.host {
		if identify(path) != before {
			return false
		}
	}
	// A file that was replaced can have its old number again, but it has lost its mount.
	return !slices.ContainsFunc(f.steps, func(step Step) bool { return !f.holds(root, step) })
}

func (f Files) holds(root int, step Step) bool {
	if step.Kind == Link {
		target := make([]byte, len(step.Source)+1)
		n, err := unix.Readlinkat(root, "."+step.Target, target)
		return err == nil && string(target[:n]) == step.Source
	}
	var stat unix.Statx_t
	if unix.Statx(root, "."+step.Target, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO, &stat) != nil {
		return f.host[step.Target] == identity{} && f.host[step.Source] == identity{} // out of the user's reach
	}
	// Another run can have swapped two mount points in the private temp folder.
	source := f.host[step.Source]
	return stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 &&
		(step.Kind != Bind || stat.Ino == source.inode && unix.Mkdev(stat.Dev_major, stat.Dev_minor) == source.device)
}
