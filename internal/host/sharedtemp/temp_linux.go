package sharedtemp

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

const (
	// maxOffered bounds the mounts of one run, and maxNames what is remembered and looked at.
	maxOffered = 48
	maxNames   = 4096
)

// A Temp joins a sandbox's private /tmp to the host's. It is safe for concurrent use.
type Temp struct {
	host, own string
	// since is when the agent started. An older file is not its own.
	since time.Time

	mu sync.Mutex
	// exported has the inode that each name was given on the host, or zero for a directory.
	exported map[string]uint64
	// named were in a command's text, offered were shown to one, and taken could not be exported.
	named, offered, taken map[string]bool
	untold                []string
}

// New takes the host's directory and the sandbox's, which lies below it.
func New(host, own string, since time.Time) *Temp {
	return &Temp{
		host:     host,
		own:      own,
		since:    since,
		exported: map[string]uint64{},
		named:    map[string]bool{},
		offered:  map[string]bool{},
		taken:    map[string]bool{},
	}
}

// Closed lists the user's own places in the host's /tmp that a command must not have, where it has all the rest.
func Closed(host string) (closed []string) {
	for _, name := range list(host) {
		path := filepath.Join(host, name)
		if isClosed(name) && look(path).isUsers() {
			closed = append(closed, path)
		}
	}
	return closed
}

// Offer comes before a command. It returns the host's paths that the command may read, and those that are
// the sandbox's own. texts are the command's words, and env is its caller's environment.
func (t *Temp) Offer(texts, env []string) (offered, exported []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := map[string]bool{}
	for _, text := range texts {
		for _, name := range namesIn(text) {
			now[name] = true
		}
	}
	if len(t.named) > maxNames {
		clear(t.named)
	}
	maps.Copy(t.named, now)
	t.export()

	rank := map[string]int64{}
	logins := loginNames(env)
	for _, name := range list(t.host) {
		if _, ours := t.exported[name]; ours {
			exported = append(exported, filepath.Join(t.host, name))
			continue
		}
		if isClosed(name) || slices.Contains(logins, name) {
			continue
		}
		file := look(filepath.Join(t.host, name))
		if t.mayOffer(name, file) {
			rank[name] = file.Ctim.Nano()
		}
		if now[name] && rank[name] != 0 {
			rank[name] = time.Now().UnixNano()
		}
	}
	newestFirst := func(a, b string) int { return cmp.Compare(rank[b], rank[a]) }
	for _, name := range slices.SortedFunc(maps.Keys(rank), newestFirst)[:min(len(rank), maxOffered)] {
		t.offered[name] = true
		offered = append(offered, filepath.Join(t.host, name))
	}
	return offered, exported
}

func loginNames(env []string) (names []string) {
	for _, variable := range loginVariables {
		names = append(names, namesIn(environ.Get(env, variable))...)
	}
	return names
}

// mayOffer decides whether a command may read what the host has under a name that is not closed.
func (t *Temp) mayOffer(name string, file status) bool {
	if !file.isUsers() {
		return false
	}
	recent := !isWorkingFile(name) && file.Ctim.Nano() >= t.since.UnixNano()
	switch {
	case file.is(unix.S_IFDIR) && (!t.named[name] || holdsSocket(filepath.Join(t.host, name))):
		return false
	case file.is(unix.S_IFREG) && file.Nlink > 1: // another sandbox's
		return false
	case !t.named[name] && !recent:
		return false
	}
	return !t.hasContent(name)
}

// holdsSocket tells the directory of a service, such as an ssh-agent's.
func holdsSocket(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Type() == fs.ModeSocket })
}

// hasContent is false if the sandbox has nothing under a name, or only what may be a mount point.
func (t *Temp) hasContent(name string) bool {
	path := filepath.Join(t.own, name)
	file := look(path)
	if file.is(unix.S_IFDIR) {
		return len(list(path)) > 0
	}
	return file.Size > 0
}

// Export gives the host the names that commands have made, and takes away those that they have removed.
func (t *Temp) Export() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.export()
}

// Notes returns what a model has yet to be told.
func (t *Temp) Notes() (notes []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	notes, t.untold = t.untold, nil
	return notes
}

func (t *Temp) export() {
	for name := range t.exported {
		t.review(name)
	}
	names := list(t.own)
	for _, name := range names[:min(len(names), maxNames)] {
		if _, done := t.exported[name]; !done {
			t.exportName(name)
		}
	}
}

// review forgets an exported name that is no longer the same file on both sides.
func (t *Temp) review(name string) {
	hostPath, ownPath := filepath.Join(t.host, name), filepath.Join(t.own, name)
	host, own, inode := look(hostPath), look(ownPath), t.exported[name]
	unchanged := own.Ino == inode || inode == 0 && own.is(unix.S_IFDIR)
	stillOurs := inode != 0 && host.Ino == inode || statedir.LeadsTo(hostPath, ownPath)
	if unchanged && stillOurs && own.Ino != 0 {
		return
	}
	delete(t.exported, name)
	switch {
	case stillOurs:
		_ = os.Remove(hostPath)
	case inode != 0 && unchanged && host.Ino == 0:
		// The user has removed or moved it. A directory stays, as only its symlink was moved.
		_ = os.Remove(ownPath)
	case inode != 0 && unchanged && host.isSoleFile():
		// The agent has saved its edit by a rename.
		_ = os.Remove(ownPath)
		linkFile(hostPath, ownPath)
	}
}

func (t *Temp) exportName(name string) {
	hostPath, ownPath := filepath.Join(t.host, name), filepath.Join(t.own, name)
	host, own := look(hostPath), look(ownPath)
	if t.offered[name] && !t.hasContent(name) {
		if host.Ino == 0 {
			_ = os.Remove(ownPath) // the mount point
			delete(t.offered, name)
		}
		return
	}
	isDir := own.is(unix.S_IFDIR)
	// What an earlier daemon has exported was named then.
	named := t.named[name] || host.Ino == own.Ino || statedir.LeadsTo(hostPath, ownPath)
	if !own.isUsers() || !mayExport(name, isDir, named) {
		return
	}
	if host.Ino == 0 && isDir {
		_ = os.Symlink(statedir.AsDirectory(ownPath), hostPath) // whether it worked is seen below
	} else if host.Ino == 0 {
		linkFile(ownPath, hostPath)
	}
	switch {
	case statedir.LeadsTo(hostPath, ownPath):
		t.exported[name] = 0
	case look(hostPath).Ino == own.Ino:
		t.exported[name] = own.Ino
	case !isDir && own.Size > 0 && !t.taken[name]:
		t.taken[name] = true
		t.untold = append(t.untold, "outside the sandbox "+hostPath+" is another file; the command's is at "+ownPath)
	}
}

// linkFile links the very file that it has found to be a regular one, and never replaces a name.
func linkFile(from, to string) {
	fd, err := unix.Open(from, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var file status
	if unix.Fstat(fd, &file.Stat_t) == nil && file.is(unix.S_IFREG) {
		_ = unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), unix.AT_FDCWD, to, unix.AT_SYMLINK_FOLLOW)
	}
}

// A status is all zero for a file that is not there.
type status struct{ unix.Stat_t }

func look(path string) (s status) {
	_ = unix.Lstat(path, &s.Stat_t)
	return s
}

func (s status) is(kind uint32) bool { return s.Mode&unix.S_IFMT == kind }

// isUsers is true of the user's own files and directories.
func (s status) isUsers() bool {
	return int(s.Uid) == os.Geteuid() && (s.is(unix.S_IFREG) || s.is(unix.S_IFDIR))
}

func (s status) isSoleFile() bool { return s.isUsers() && s.is(unix.S_IFREG) && s.Nlink == 1 }

// list follows no symlink.
func list(dir string) []string {
	found, err := paths.OpenDir(dir)
	if err != nil {
		return nil
	}
	defer unix.Close(found)
	fd, err := unix.Openat(found, ".", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), dir)
	defer file.Close()
	names, _ := file.Readdirnames(0) // after an error it has the names so far
	return names
}
