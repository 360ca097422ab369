package vfs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// note comes before each change of a name. The first time, it keeps what the host has there.
func (f *FS) note(s spot) error {
	name := s.name()
	if _, noted := s.zone.before[name]; noted || s.zone.before == nil {
		return nil
	}
	if len(s.zone.before) >= filetree.MaxEntries || !f.config.Reserve(nameCost+int64(len(name))) {
		return syscall.ENOSPC
	}
	e := entryOf(name, s.node)
	if s.node != nil && s.node.onHost && s.node.mode.IsRegular() {
		var err error
		e, err = s.zone.Describe(name)
		if err != nil {
			return hostError(err)
		}
		if changedSinceRead(s) {
			e = filetree.Entry{Path: name, Kind: filetree.File} // like no file, so that it is a conflict
		}
	}
	s.zone.before[name] = e
	return nil
}

func changedSinceRead(s spot) bool {
	then := s.node.firstRead
	if then == nil {
		return false
	}
	file, err := s.zone.Open(s.name())
	if err != nil {
		return true
	}
	defer file.Close()
	now, err := file.Stat()
	return err != nil || now.Size() != then.Size() || !now.ModTime().Equal(then.ModTime())
}

func entryOf(name string, n *node) filetree.Entry {
	switch {
	case n == nil:
		return filetree.Entry{Path: name}
	case n.mode.IsDir():
		return filetree.Entry{Path: name, Kind: filetree.Dir}
	case n.isLink():
		return filetree.Entry{Path: name, Kind: filetree.Link, Sum: n.target}
	}
	sum := sha256.New()
	_, _ = io.Copy(sum, n.data.reader())
	return filetree.Entry{
		Path: name, Kind: filetree.File, Mode: n.mode.Perm(), Size: n.data.size, Sum: hex.EncodeToString(sum.Sum(nil)),
	}
}

// held returns what the tree has under a path, by no symlink and with no look at the host.
func (f *FS) held(path string) *node {
	n := f.root
	for part := range strings.SplitSeq(paths.Rooted(path)[1:], "/") {
		n = n.names[part]
		if n == nil {
			break
		}
	}
	return n
}

// Finish is for when the run has ended. It makes the changes on the host, and
// puts them and the denials in the result.
func (f *FS) Finish(result *cordon.Result) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for h := range f.open {
		h.close()
	}
	f.denials.Fill(result, f.rules)
	result.Changed = []string{}
	for _, z := range f.staged {
		err = errors.Join(err, f.apply(z, result))
	}
	if f.config.Observe == cordon.ObserveOff {
		result.Denials, result.DenialsOmitted, result.Elevation = []cordon.Denial{}, 0, nil
	}
	for i := range result.Denials {
		result.Denials[i].Evidence = cordon.EvidenceObserved // also what Apply dropped was seen being written
	}
	result.Restricted = len(result.Denials) > 0
	return err
}

func (f *FS) apply(z *zone, result *cordon.Result) error {
	var before, after []filetree.Entry
	for name, was := range z.before {
		n := f.held(z.Path + "/" + name)
		if n != nil && n.onHost {
			continue // the call failed
		}
		before = append(before, was)
		after = append(after, entryOf(name, n))
	}
	changes := filetree.Diff(before, after)
	if len(changes) == 0 {
		return nil
	}
	return z.Apply(changes, func(e filetree.Entry) (io.ReadCloser, error) {
		return io.NopCloser(f.held(z.Path + "/" + e.Path).data.reader()), nil
	}, result)
}
