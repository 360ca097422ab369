// Package preview runs a command on a view of the workspace, keeps what it
// changed there, and makes that real or takes it back, whole or not at all.
//
// It follows no link in the workspace or the view, and reads nothing that is hidden.
package preview

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// special is a pipe, socket or device. A preview can remove one, and makes none.
const special filetree.Kind = "special"

const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// An entry is what has a name. The zero value is nothing.
type entry struct {
	Kind filetree.Kind `json:"kind,omitempty"`
	Mode fs.FileMode   `json:"mode,omitempty"`
	Size int64         `json:"size,omitempty"`
	// Sum is a file's SHA-256, or a link's target. Staged is [gitrepo.IndexDigest].
	Sum    string `json:"sum,omitempty"`
	Staged string `json:"staged,omitempty"`
	// These are carried along, and are no change by themselves.
	Modified int64 `json:"modified,omitempty"`
	Owner    []int `json:"owner,omitempty"`
}

func (e entry) same(other entry) bool {
	return e.Kind == other.Kind && e.Mode == other.Mode && (e.Sum == other.Sum || e.Staged != "" && e.Staged == other.Staged)
}

// A spot is a path below one of a preview's tops.
type spot struct {
	Top  int    `json:"top,omitempty"`
	Path string `json:"path"`
}

func (s spot) parent() spot           { return spot{s.Top, path.Dir(s.Path)} }
func (s spot) child(name string) spot { return spot{s.Top, path.Join(s.Path, name)} }
func (s spot) name() string           { return path.Base(s.Path) }

// compare puts a folder before what is in it.
func (s spot) compare(other spot) int {
	if s.Top != other.Top {
		return s.Top - other.Top
	}
	return strings.Compare(s.sortKey(), other.sortKey())
}

func (s spot) sortKey() string {
	if s.Path == "." {
		return ""
	}
	return s.Path
}

type change struct {
	spot
	Before entry `json:"before,omitzero"`
	After  entry `json:"after,omitzero"`
	// Stale says that the real one changed during the run, so the command may have had another.
	Stale bool `json:"stale,omitempty"`
}

// keepsFolder is true if only a folder's mode changes.
func (c change) keepsFolder() bool {
	return c.Before.Kind == filetree.Dir && c.After.Kind == filetree.Dir
}

func sortChanges(changes []change) {
	slices.SortFunc(changes, func(a, b change) int { return a.compare(b.spot) })
}

// shape is all of an entry that needs no reading.
func shape(info fs.FileInfo) entry {
	e := entry{Kind: special, Mode: info.Mode() & modeBits, Modified: info.ModTime().UnixNano(), Owner: ownerOf(info)}
	switch {
	case info.IsDir():
		e.Kind = filetree.Dir
	case info.Mode().IsRegular():
		e.Kind, e.Size = filetree.File, info.Size()
	case info.Mode().Type() == fs.ModeSymlink:
		e.Kind, e.Mode = filetree.Link, 0
	}
	return e
}

// describe reads what [folder.look] has found. index says that it may be git's.
func (f folder) describe(name string, info fs.FileInfo, index bool) (e entry, err error) {
	if info == nil {
		return e, nil
	}
	switch e = shape(info); e.Kind {
	case filetree.Link:
		e.Sum, err = f.Readlink(name)
	case filetree.File:
		file, err := f.open(name)
		if err != nil {
			return e, err
		}
		defer file.Close()
		sum, whole := sha256.New(), &bytes.Buffer{}
		to := io.Writer(sum)
		if e.Size <= gitrepo.MaxIndex && index {
			to = io.MultiWriter(sum, whole)
		}
		e.Size, err = io.Copy(to, io.LimitReader(file, e.Size+1))
		e.Sum, e.Staged = hex.EncodeToString(sum.Sum(nil)), gitrepo.IndexDigest(whole.Bytes())
		return e, err
	default:
	}
	return e, err
}

// copyContent fails with [filetree.ErrChanged] if the content is not the entry's.
func copyContent(to io.Writer, from io.Reader, name string, e entry) error {
	return filetree.Copy(to, from, filetree.Entry{Path: name, Size: e.Size, Sum: e.Sum})
}

// writeLike has write fill a new file, which is sparse if the file that it is copied from is.
func writeLike(to, from *os.File, write func(io.Writer) error) error {
	if info, err := from.Stat(); err == nil && hasHoles(info) {
		return filetree.WriteSparse(to, write)
	}
	return write(to)
}

// copyFile is copyContent into a new file.
func copyFile(to, from *os.File, name string, e entry) error {
	return writeLike(to, from, func(to io.Writer) error { return copyContent(to, from, name, e) })
}

var errTooLarge = errors.New("too large")

func refuse(gate cordon.Gate, hint, format string, args ...any) *cordon.Refusal {
	return &cordon.Refusal{Gate: gate, Message: fmt.Sprintf(format, args...), Hint: hint}
}
