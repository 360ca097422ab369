//go:build unix

package seatbelt

import (
	"crypto/rand"
	"fmt"
	"slices"
)

// NewTag returns the word by which one run's reports are found in the system log.
func NewTag() string { return "cordon-" + rand.Text() }

// Profile returns the profile for a run whose proxy listens on this port of the loopback.
//
// The last rule that matches wins, so the denies come last. But a rule for one
// operation outranks a rule for its family wherever it stands, so each allow
// also leaves out what is closed inside it.
func (v *View) Profile(tag string, proxy uint16) Profile {
	w := newWriter(tag)
	w.deny("default")
	w.deny("process-info* file-link file-clone") // the default may leave these open
	w.allowSystem()
	w.allowDevices()
	for _, root := range v.roots(readable) {
		closed := v.outermost(root, readable, false)
		w.allow("file-read* file-clone file-map-executable process-exec", w.except(w.match("subpath", root), closed))
	}
	for _, root := range v.roots(writable) {
		// A hard link is a second name, under which the file could be changed.
		w.allow("file-write* file-link", w.tree(root, v.outermost(root, writable, false)))
	}
	v.allowNetwork(w, proxy)
	v.denyPlaces(w)
	v.denyMoves(w)
	v.denySpellings(w)
	w.denySystem()
	return w.profile()
}

func (v *View) allowNetwork(w *writer, proxy uint16) {
	// The same port for IPv6 or UDP can be another program's.
	w.allow("network-outbound", fmt.Sprintf(`(remote tcp4 "localhost:%d")`, proxy))
	// A socket in the workspace can be the host's, so the command's own go here.
	for _, dir := range v.own {
		w.allow("network-bind network-inbound", form("local unix-socket", w.match("subpath", dir)))
		w.allow("network-outbound", form("remote unix-socket", w.match("subpath", dir)))
	}
	for _, socket := range v.rules.Sockets {
		filters := []string{form("remote unix-socket", w.match("subpath", socket))}
		for _, closed := range v.outermost(socket, readable, false) {
			filters = append(filters, form("require-not", form("remote unix-socket", w.match("subpath", closed))))
		}
		if len(filters) > 1 {
			filters = []string{form("require-all", filters...)}
		}
		w.allow("network-outbound", filters...)
	}
}

// denyPlaces repeats what the allows leave out. It also holds where an allow
// spells a directory above in other letters, on a volume that ignores case.
func (v *View) denyPlaces(w *writer) {
	for _, p := range v.places {
		if !p.named || p.path == "/" {
			continue
		}
		if !p.read {
			w.deny("file-read-data file-read-xattr file-clone", w.tree(p.path, v.outermost(p.path, readable, true)))
		}
		w.deny("file-write* file-link", w.tree(p.path, v.outermost(p.path, writable, true)))
	}
	w.deny("file-write* file-link", w.except(w.match("regex", anyCase(obeyedPattern)), slices.Concat(v.own, v.lifted)))
}

func (v *View) denyMoves(w *writer) {
	const names = "file-write-create file-write-unlink"
	w.deny(names, w.literals(v.pinned()...)...)
	w.deny(names, w.except(w.match("regex", anyCase(dotGitPattern)), slices.Concat(v.own, v.lifted)))
	// The next run would take a symlink in a granted path's place for the grant.
	granted := form("require-any", w.literals(v.roots(writable)...)...)
	w.deny("file-write-create", form("require-all", "(vnode-type SYMLINK)", granted))
}

// Mark returns the arguments with which sandbox-exec leaves one report in the log, under this tag.
func Mark(tag string) []string {
	w := newWriter(tag)
	w.allow("default")
	w.deny("file-read-data", w.literals("/dev/null")...)
	return w.profile().Args("/bin/cat", "/dev/null")
}
