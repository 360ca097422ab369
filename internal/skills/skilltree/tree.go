// Package skilltree lists and hashes a skill's files, and writes out just the bytes that it hashed.
package skilltree

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// The kinds of entry.
const (
	File    = "file"
	Program = "program" // a file with a run bit
	Folder  = "folder"
	Link    = "link"
)

// An Entry is one name in a skill.
type Entry struct {
	// Path starts at the skill's folder, and has slashes.
	Path string `json:"path"`
	Kind string `json:"kind"`
	// Sum is a file's SHA-256, or the path in the skill that a link leads to.
	Sum string `json:"sum,omitempty"`
}

// IsFile reports whether the entry has content.
func (e Entry) IsFile() bool { return e.Kind == File || e.Kind == Program }

// A Tree is a skill as it was when it was hashed.
type Tree struct {
	// Entries is sorted by path, so a folder comes before what is in it.
	Entries []Entry
	// LeftOut says what is in the folder and is no part of the skill.
	LeftOut []string
	// Source returns the present content of a file.
	Source func(path string) ([]byte, error)
}

// ErrChanged means that a file is no longer what was hashed.
var ErrChanged = errors.New("changed after it was hashed")

func sum(data []byte) string {
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:])
}

// Digest covers every entry.
func (t *Tree) Digest() string {
	all := []byte("cordon-skill 1\n")
	for _, e := range t.Entries {
		all = fmt.Appendf(all, "%s\x00%s\x00%s\x00", e.Kind, e.Path, e.Sum)
	}
	return sum(all)
}

// Read returns the bytes of a file that were hashed, or [ErrChanged].
func (t *Tree) Read(e Entry) ([]byte, error) {
	data, err := t.Source(e.Path)
	if err != nil || sum(data) != e.Sum {
		return nil, fmt.Errorf("%s %w", e.Path, ErrChanged)
	}
	return data, nil
}

func find(entries []Entry, name string) (Entry, bool) {
	i, found := slices.BinarySearchFunc(entries, name, func(e Entry, name string) int {
		return strings.Compare(e.Path, name)
	})
	if !found {
		return Entry{}, false
	}
	return entries[i], true
}

// File returns the file that a clean path leads to, by way of the skill's own links.
func (t *Tree) File(name string) (e Entry, found bool) {
	for part := range strings.SplitSeq(name, "/") {
		e, found = find(t.Entries, path.Join(e.Path, part))
		if e.Kind == Link && e.Sum == "." {
			e = Entry{Kind: Folder}
		} else if e.Kind == Link {
			e, found = find(t.Entries, e.Sum)
		}
		if !found || part == ".." {
			return Entry{}, false
		}
	}
	return e, e.IsFile()
}

// Top returns the file of this name at the skill's top, in any letter case.
func (t *Tree) Top(name string) (Entry, bool) {
	if e, found := t.File(name); found {
		return e, true
	}
	for _, e := range t.Entries {
		if strings.EqualFold(e.Path, name) {
			return t.File(e.Path)
		}
	}
	return Entry{}, false
}

// Changes lists how the tree differs from earlier entries, as "edited PATH" and the like.
func (t *Tree) Changes(earlier []Entry) (changes []string) {
	// A folder is named only if nothing in it is.
	note := func(how string, e Entry, among []Entry) {
		isInside := func(other Entry) bool { return strings.HasPrefix(other.Path, e.Path+"/") }
		if e.Kind != Folder || !slices.ContainsFunc(among, isInside) {
			changes = append(changes, how+" "+e.Path)
		}
	}
	for _, e := range t.Entries {
		switch was, found := find(earlier, e.Path); {
		case !found:
			note("added", e, t.Entries)
		case was.Sum == e.Sum && was.Kind != e.Kind:
			changes = append(changes, "changed the run bit of "+e.Path)
		case was != e:
			changes = append(changes, "edited "+e.Path)
		}
	}
	for _, was := range earlier {
		if _, found := find(t.Entries, was.Path); !found {
			note("removed", was, earlier)
		}
	}
	return changes
}
