package sharedtemp

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/environ"
)

// An Offer has paths in the host's /tmp.
type Offer struct {
	// A command may read Read, and also change Write. Exported are the sandbox's own files.
	Read, Write, Exported []string
	// Others are the directories of Read that the agent has not made.
	Others []string
}

// Offer comes before a command. texts are the command's words, and env is its caller's environment.
func (t *Temp) Offer(texts, env []string) (offer Offer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := namesInAll(texts)
	if len(t.named) > maxNames {
		clear(t.named)
	}
	maps.Copy(t.named, now)
	t.export()

	rank := map[string]int64{}
	logins, claimed := loginNames(env), t.claims.names()
	for _, entry := range entriesOf(t.host) {
		name := entry.Name()
		if _, ours := t.exported[name]; ours {
			offer.Exported = append(offer.Exported, filepath.Join(t.host, name))
			continue
		}
		if isClosed(name) || slices.Contains(logins, name) {
			continue
		}
		isClaimed := slices.Contains(claimed, name)
		if entry.IsDir() && !isClaimed && !t.named[name] {
			continue // to spare the look
		}
		file := look(filepath.Join(t.host, name))
		if t.mayOffer(name, file, isClaimed, env) {
			rank[name] = file.Ctim.Nano()
		}
		if now[name] && rank[name] != 0 {
			rank[name] = time.Now().UnixNano()
		}
	}
	newestFirst := func(a, b string) int { return cmp.Compare(rank[b], rank[a]) }
	for _, name := range slices.SortedFunc(maps.Keys(rank), newestFirst)[:min(len(rank), maxOffered)] {
		t.offered[name] = true
		path := filepath.Join(t.host, name)
		offer.Read = append(offer.Read, path)
		if slices.Contains(claimed, name) {
			offer.Write = append(offer.Write, path)
		} else if look(path).is(unix.S_IFDIR) {
			offer.Others = append(offer.Others, path)
		}
	}
	return offer
}

// Forget offers a directory to no later command that does not name it.
func (t *Temp) Forget(dir string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.named, filepath.Base(dir))
}

func loginNames(env []string) (names []string) {
	for _, variable := range loginVariables {
		names = append(names, namesIn(environ.Get(env, variable))...)
	}
	return names
}

// mayOffer decides whether a command may read what the host has under a name that is not closed.
// claimed says that the agent has made it.
func (t *Temp) mayOffer(name string, file status, claimed bool, env []string) bool {
	path, asked := filepath.Join(t.host, name), claimed || t.named[name]
	switch {
	case !file.isUsers():
		return false
	case file.is(unix.S_IFDIR) && (!asked || holdsSocket(path)):
		return false
	case file.is(unix.S_IFREG) && file.Nlink > 1: // another sandbox's
		return false
	case file.isPrivate() && !claimed:
		return asked && t.claims.wasHandedOver(path, t.since, env) && !t.hasContent(name)
	case !asked && !t.mayBeAgents(name, file):
		return false
	}
	return !t.hasContent(name)
}

func (t *Temp) mayBeAgents(name string, file status) bool {
	return !isWorkingFile(name) && file.Ctim.Nano() >= t.since.UnixNano()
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
