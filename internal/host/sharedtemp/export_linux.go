package sharedtemp

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/host/statedir"
)

// Export gives the host the names that commands have made, and takes away those that they have removed.
func (t *Temp) Export() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.export()
}

func (t *Temp) export() {
	t.claims.dropGone(t.host)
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
	}
}
