package winacl

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// A model is a disk on which each path has only its own entries.
type model struct {
	lists  map[string]DACL
	writes int
	// The list of closed cannot be opened, and that of broken cannot be written.
	closed, broken string
}

// usual has an entry of its own and an inherited one, both for Everyone to read.
var usual = DACL{
	2, 0, 48, 0, 2, 0, 0, 0,
	typeAllow, 0, 20, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0,
	typeAllow, flagInherited, 20, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0,
}

func newModel(names ...string) *model {
	m := &model{lists: map[string]DACL{}}
	for _, name := range names {
		m.lists[name] = usual
	}
	return m
}

func (m *model) exists(path string) bool { return m.lists[path] != nil }

func (m *model) Edit(path string, change func(DACL, bool) (DACL, error)) error {
	if path == m.closed {
		return fs.ErrPermission
	} else if !m.exists(path) {
		return fs.ErrNotExist
	}
	next, err := change(m.lists[path], true)
	if next != nil && path == m.broken {
		return errors.New("broken")
	} else if next != nil {
		m.lists[path], m.writes = next, m.writes+1
	}
	return err
}

// grants is the check on a token's restricting SIDs: the nearest entry that matches decides.
func (m *model) grants(sids []SID, path string, right uint32) bool {
	for at := path; at != "/"; at = paths.Parent(at) {
		aces, _ := m.lists[at].aces()
		for _, ace := range aces {
			ours := slices.ContainsFunc(sids, func(s SID) bool { return bytes.Equal(ace[8:], s.binary()) })
			if ours && binary.LittleEndian.Uint32(ace[4:])&right != 0 && (at == path || ace[1]&flagsInherit != 0) {
				return ace[0] == typeAllow
			}
		}
	}
	return false
}

func (m *model) untouched() bool {
	for _, list := range m.lists {
		if !bytes.Equal(list, usual) {
			return false
		}
	}
	return true
}
