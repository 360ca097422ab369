package fileview

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Tier says what a lookup below the sandbox's root leaves open.
type Tier interface {
	// LookupSuffices reports whether the command gets whatever is found at a readable path with this verdict.
	LookupSuffices(access.Verdict) bool
	// HidesDevice reports whether a file that was found in /dev is kept from the command.
	HidesDevice(*Place) bool
}

// A Layer stands in for a directory of the host in a preview.
type Layer struct {
	Path string
	// Top is a descriptor for the top of the layer, with nothing mounted in it.
	Top int
}

// A View is the file system of one sandbox.
type View struct {
	root   int
	tier   Tier
	layers []Layer
	// first is the rules from before any grant in place.
	rules, first *access.Rules
	// chrooted is set once "/" may mean something else to some process.
	chrooted bool
	caching  bool
	dirs     openDirs
	gates    []openDir
	// ended is set once the mounts may have come apart.
	ended bool
}

// New returns the view below root, which is a descriptor for the sandbox's "/".
func New(root int, rules *access.Rules, layers []Layer, tier Tier) *View {
	return &View{root: root, tier: tier, layers: layers, rules: rules, first: rules}
}

// Rules returns the rules in force.
func (v *View) Rules() *access.Rules { return v.rules }

// FirstRules returns the rules that the sandbox started with.
func (v *View) FirstRules() *access.Rules { return v.first }

// Widen follows a grant in place.
func (v *View) Widen(rules *access.Rules) {
	v.rules = rules
	v.Close() // a gate may have another mount now
}

// NoteEnd is for when the last process has gone.
func (v *View) NoteEnd() { v.ended = true }

// Widened reports whether there has been a grant in place.
func (v *View) Widened() bool { return v.rules != v.first }

// NoteChroot must come before a process of the sandbox changes its root.
func (v *View) NoteChroot() { v.chrooted = true }

// EnableCache is for a sandbox whose mounts stay as they are, and whose every change is observed.
// The caller must then call ClearCache after each call that moves directories.
func (v *View) EnableCache() { v.caching = len(v.layers) == 0 }

// ClearCache closes the directories that are kept open from call to call.
func (v *View) ClearCache() { v.dirs.clear() }

// Forget is ClearCache for a call that makes a directory, which may take the name of one that is kept open.
func (v *View) Forget(path string) { v.dirs.forget(path) }

// cached reports whether lookups may be reused. A grant in place changes the mounts.
func (v *View) cached() bool { return v.caching && !v.Widened() }

// Open returns an O_PATH descriptor for a path as the sandbox has it. It follows no symlink.
func (v *View) Open(path string, flags uint64) (int, error) {
	how := unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	dir, name := v.at(path)
	return unix.Openat2(dir, name, &how)
}

// ReadFile reads a regular file of at most limit bytes as the sandbox has it. It follows no symlink.
func (v *View) ReadFile(path string, limit int64) ([]byte, error) {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	dir, name := v.at(path)
	fd, err := unix.Openat2(dir, name, &how)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	return paths.ReadRegular(file, limit)
}

// Lstat examines a path as the sandbox has it.
func (v *View) Lstat(path string, stat *unix.Stat_t) error {
	if v.ended && v.rules.At(path).WritesHost() {
		return unix.Lstat(v.HostName(path), stat)
	}
	dir, name := v.at(path)
	return unix.Fstatat(dir, name, stat, unix.AT_SYMLINK_NOFOLLOW)
}

// LstatInOpenDir is Lstat that may start from a directory that was opened before it was moved.
func (v *View) LstatInOpenDir(path string, stat *unix.Stat_t) error {
	dir, open := v.dirs.find(paths.Parent(path))
	if open && unix.Fstatat(dir, filepath.Base(path), stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return nil
	}
	return v.Lstat(path, stat)
}

// KeptParent returns a descriptor for the directory of a name that was just looked up, or -1 unless the view has
// kept that open. It is good until the next lookup.
func (v *View) KeptParent(path string) int {
	dir, _ := v.dirs.find(paths.Parent(path))
	return dir
}

// OpenParent is KeptParent that opens the directory if need be.
func (v *View) OpenParent(path string) (dir int, release func(), err error) {
	if dir := v.KeptParent(path); dir >= 0 && v.cached() {
		return dir, func() {}, nil
	}
	opened, err := v.Open(paths.Parent(path), unix.O_DIRECTORY)
	return opened, func() { _ = unix.Close(opened) }, err
}

// Shows reports whether the sandbox has anything under this name.
func (v *View) Shows(path string) bool {
	var stat unix.Stat_t
	return v.Lstat(path, &stat) == nil && stat.Mode != mounts.FilePlaceholder
}

// MountOf returns the ID of the sandbox's mount at a path, or zero if nothing is there.
func (v *View) MountOf(path string) uint64 {
	var stat unix.Statx_t
	dir, name := v.at(path)
	_ = unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id
}

// HasMountAt reports whether a path is a mount point in the sandbox.
func (v *View) HasMountAt(path string) bool {
	own := v.MountOf(path)
	return own != 0 && own != v.MountOf(paths.Parent(path))
}

func (v *View) layerOf(path string) (top int, rest string, found bool) {
	for _, layer := range v.layers {
		if paths.Within(path, layer.Path) {
			return layer.Top, "." + path[len(layer.Path):], true
		}
	}
	return -1, "", false
}

// HoldsLayer reports whether renaming a directory would take a layer's real files along.
func (v *View) HoldsLayer(path string) bool {
	return slices.ContainsFunc(v.layers, func(layer Layer) bool { return paths.Within(layer.Path, path) })
}

// HostName returns the name by which this process reaches the host's file, or the layer's in its place.
func (v *View) HostName(path string) string {
	if top, rest, ok := v.layerOf(path); ok {
		return notify.FDPath(top) + "/" + rest
	}
	return path
}

// OpenHostDir is [paths.OpenDir] for the directory that [View.HostName] names.
func (v *View) OpenHostDir(path string) (int, error) {
	top, rest, ok := v.layerOf(path)
	if !ok {
		return paths.OpenDir(path)
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(top, rest, &how)
}
