// Package filetree is for backends whose commands do not see this host's files. It
// lists what the policy lets a command have, and brings its changes back as far
// as the policy allows. It trusts nothing that comes back.
package filetree

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// The limits of one folder, going out and coming back.
const (
	MaxEntries = 100_000
	MaxBytes   = 1 << 30
)

// A Kind is what has a name. Empty is nothing.
type Kind string

// The kinds. Pipes, sockets and devices are not staged.
const (
	File Kind = "file"
	Dir  Kind = "folder"
	Link Kind = "link"
	// special is one of those on this host. It is in no list, and is never replaced.
	special Kind = "special"
)

// An Entry is one name in a folder.
type Entry struct {
	// Path starts at the folder, and has slashes.
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Mode has a file's permissions, and is zero for the other kinds.
	Mode fs.FileMode `json:"mode,omitempty"`
	Size int64       `json:"size,omitempty"`
	// Sum is a file's SHA-256 in hex, or a link's target.
	Sum string `json:"sum,omitempty"`
}

// Sort puts a folder before what is in it.
func Sort(entries []Entry) {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// Digest covers every entry.
func Digest(entries []Entry) string {
	all := sha256.New()
	for _, e := range entries {
		fmt.Fprintf(all, "%s\x00%s\x00%o\x00%d\x00%s\x00", e.Kind, e.Path, e.Mode, e.Size, e.Sum)
	}
	return hex.EncodeToString(all.Sum(nil))
}

func (e Entry) wellFormed() bool {
	if path.Clean(e.Path) != e.Path || e.Path == "." || !filepath.IsLocal(e.Path) || len(e.Path) >= 4096 || strings.ContainsRune(e.Path+e.Sum, 0) ||
		filepath.ToSlash(e.Path) != e.Path {
		return false
	}
	switch e.Kind {
	case File:
		return len(e.Sum) == 2*sha256.Size && strings.Trim(e.Sum, "0123456789abcdef") == "" && e.Mode&^fs.ModePerm == 0 && e.Size >= 0 && e.Size <= MaxBytes
	case Link:
		return e.Sum != "" && len(e.Sum) < 4096 && e.Mode == 0 && e.Size == 0
	}
	return e == Entry{Path: e.Path, Kind: Dir}
}

// Check returns what keeps a list from elsewhere from being a whole, sorted tree within the limits.
func Check(entries []Entry) error {
	dirs, size := map[string]bool{".": true}, int64(0)
	for i, e := range entries {
		switch size += e.Size; {
		case !e.wellFormed():
			return fmt.Errorf("the entry for %.200q is malformed", e.Path)
		case i > 0 && entries[i-1].Path >= e.Path || !dirs[path.Dir(e.Path)]:
			return fmt.Errorf("%.200q is listed twice, out of order, or in no folder", e.Path)
		case i >= MaxEntries || size > MaxBytes:
			return errTooLarge
		}
		dirs[e.Path] = e.Kind == Dir
	}
	return nil
}

// A Change is what became of one name. Both entries have its path.
type Change struct{ Before, After Entry }

// Diff returns the changes between two lists, sorted by path.
func Diff(before, after []Entry) (changes []Change) {
	was := map[string]Entry{}
	for _, e := range before {
		was[e.Path] = e
	}
	for _, e := range after {
		old := was[e.Path]
		if old.Path = e.Path; old != e {
			changes = append(changes, Change{old, e})
		}
		delete(was, e.Path)
	}
	for name, e := range was {
		changes = append(changes, Change{e, Entry{Path: name}})
	}
	sortChanges(changes)
	return changes
}

func sortChanges(changes []Change) {
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.After.Path, b.After.Path) })
}
