// Package vfs is the file system of the virtual backend: a tree in memory in
// which a few of the host's folders appear, a name at a time and through the
// policy. Nothing reaches the host before [FS.Finish].
package vfs

import (
	"context"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// A Config is what a run's file system starts from.
type Config struct {
	// Folders has the workspace and then the copies.
	Folders []filetree.Folder
	Observe cordon.Observe
	// Umask takes more from a new file's permissions than the usual 022 does.
	Umask fs.FileMode
	// Reserve is asked before more bytes are held, and told of fewer by a negative number.
	Reserve func(bytes int64) bool
}

// An FS lasts for one run, and is safe for concurrent use. Its paths are absolute.
type FS struct {
	config Config
	rules  *access.Rules
	alive  context.Context

	mu      sync.Mutex
	root    *node
	lastID  uint64
	staged  []*zone
	open    map[*File]bool
	denials denials.List
}

// A View is the file system as one program uses it.
type View struct {
	*FS
	// Program is the name that denials get.
	Program string
}

// A zone is a part of the tree under one set of rules.
type zone struct {
	// Source is empty in a zone that the host has no part in.
	filetree.Folder
	writable bool
	// before has what the host had under each name that was then changed.
	before map[string]filetree.Entry
}

type node struct {
	id       uint64
	mode     fs.FileMode
	modified time.Time
	data     content
	target   string
	// names is nil until a folder of the host is listed. A nil value has not been looked at.
	names map[string]*node

	// onHost says that the content is still the host's, under the node's own path.
	onHost   bool
	hostSize int64
	// firstRead is the host's file when the command first opened it.
	firstRead fs.FileInfo

	// zone is set where one starts, and fixed there and on the way to it.
	zone  *zone
	fixed bool

	handles int
	removed bool
}

// New returns a tree with the folders, /tmp and /dev. Once alive ends, every call fails.
func New(alive context.Context, config Config) *FS {
	f := &FS{config: config, rules: config.Folders[0].Rules, alive: alive, open: map[*File]bool{}}
	f.root = f.newNode(fs.ModeDir | 0o755)
	f.root.zone, f.root.fixed = &zone{}, true
	for _, name := range devices {
		f.plant("/dev/"+name, fs.ModeDevice|fs.ModeCharDevice|0o666)
	}
	f.AddPrivate(access.TempDir)
	f.AddPrivate("/dev/shm")
	for _, folder := range config.Folders {
		f.staged = append(f.staged, f.mount(&zone{Folder: folder, writable: true, before: map[string]filetree.Entry{}}))
	}
	return f
}

// AddPrivate adds a writable folder that ends with the run. Like the other
// methods that add, it does nothing inside a folder of the host.
func (f *FS) AddPrivate(path string) {
	f.mount(&zone{Folder: filetree.Folder{Path: path}, writable: true})
}

// AddReadOnly shows the host's folder source at path.
func (f *FS) AddReadOnly(path, source string) {
	f.mount(&zone{Folder: filetree.Folder{Path: path, Source: source}})
}

// AddFile adds a file, or a symlink to content.
func (f *FS) AddFile(path string, mode fs.FileMode, content string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.plant(path, mode)
	if n.isLink() {
		n.target = content
		return
	}
	n.data.resize(int64(len(content)))
	_, _ = n.data.WriteAt([]byte(content), 0)
}

func (f *FS) mount(z *zone) *zone {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.plant(z.Path, fs.ModeDir|0o755)
	n.zone = z
	if z.Source != "" {
		n.onHost, n.names = true, nil
	}
	return z
}

func (f *FS) plant(path string, mode fs.FileMode) *node {
	at, parts := f.root, strings.Split(paths.Rooted(path)[1:], "/")
	for i, part := range parts {
		if at.names == nil {
			return f.newNode(mode)
		}
		if at.names[part] == nil {
			kind := fs.ModeDir | 0o755
			if i == len(parts)-1 {
				kind = mode
			}
			at.names[part] = f.newNode(kind)
		}
		at = at.names[part]
		at.fixed = true
	}
	if at.onHost {
		return f.newNode(mode)
	}
	return at
}

func (f *FS) newNode(mode fs.FileMode) *node {
	f.lastID++
	n := &node{id: f.lastID, mode: mode, modified: time.Now()}
	if mode.IsDir() {
		n.names = map[string]*node{}
	}
	return n
}

// do makes one call, alone.
func (f *FS) do(op, name string, call func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.alive.Err()
	if err == nil {
		err = call()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// Workspace returns its path in the tree.
func (f *FS) Workspace() string { return paths.Rooted(f.rules.Workspace) }
