package sharedtemp

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/environ"
)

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

// An Offer has paths in the host's /tmp.
type Offer struct {
	// A command may read Read, and also change Write. Exported are the sandbox's own files.
	Read, Write, Exported []string
}

// Offer comes before a command. texts are the command's words, and env is its caller's environment.
func (t *Temp) Offer(texts, env []string) (offer Offer) {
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
	logins, claimed := loginNames(env), t.claims.names()
	for _, name := range list(t.host) {
		if _, ours := t.exported[name]; ours {
			offer.Exported = append(offer.Exported, filepath.Join(t.host, name))
			continue
		}
		if isClosed(name) || slices.Contains(logins, name) {
			continue
		}
		file := look(filepath.Join(t.host, name))
		if t.mayOffer(name, file, t.named[name] || slices.Contains(claimed, name)) {
			rank[name] = file.Ctim.Nano()
		}
		if now[name] && rank[name] != 0 {
			rank[name] = time.Now().UnixNano()
		}
	}
	newestFirst := func(a, b string) int { return cmp.Compare(rank[b], rank[a]) }
	for _, name := range slices.SortedFunc(maps.Keys(rank), newestFirst)[:min(len(rank), maxOffered)] {
		t.offered[name] = true
		offer.Read = append(offer.Read, filepath.Join(t.host, name))
		if slices.Contains(claimed, name) {
			offer.Write = append(offer.Write, filepath.Join(t.host, name))
		}
	}
	return offer
}

func loginNames(env []string) (names []string) {
	for _, variable := range loginVariables {
		names = append(names, namesIn(environ.Get(env, variable))...)
	}
	return names
}

// mayOffer decides whether a command may read what the host has under a name that is not closed.
// asked says that a command has named it, or that the agent has made it.
func (t *Temp) mayOffer(name string, file status, asked bool) bool {
	if !file.isUsers() {
		return false
	}
	switch {
	case file.is(unix.S_IFDIR) && (!asked || holdsSocket(filepath.Join(t.host, name))):
		return false
	case file.is(unix.S_IFREG) && file.Nlink > 1: // another sandbox's
		return false
	case !asked && !t.mayBeAgents(name, file):
		return false
	}
	return !t.hasContent(name)
}

// mayBeAgents is false for a file that only its owner can read. That is how
// programs keep a secret in /tmp while it is edited, as sops and kubectl do.
func (t *Temp) mayBeAgents(name string, file status) bool {
	isPrivate := file.Mode&(unix.S_IRGRP|unix.S_IROTH) == 0
	return !isPrivate && !isWorkingFile(name) && file.Ctim.Nano() >= t.since.UnixNano()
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
