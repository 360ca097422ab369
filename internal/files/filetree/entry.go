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

// pathMax is PATH_MAX, which counts the final NUL.
const pathMax = 4096

const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// A Kind is the type of a file. Empty means that the name is free.
type Kind string

// The kinds.
const (
	File Kind = "file"
	Dir  Kind = "folder"
	Link Kind = "link"
	// Special is a pipe, socket or device. None is ever listed for another backend, or made.
	Special Kind = "special"
)

// An Entry is what one name holds. Its JSON is part of the workers' protocol.
type Entry struct {
	// Path is relative, and has slashes.
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Mode goes to another backend only as a file's permissions.
	Mode fs.FileMode `json:"mode,omitempty"`
	Size int64       `json:"size,omitempty"`
	// Sum is a file's SHA-256 in hex, or a symlink's target.
	Sum string `json:"sum,omitempty"`

	// The rest never leaves this host, and cannot come from another.

	// Staged is [gitrepo.IndexDigest], for git's index.
	Staged string `json:"-"`
	// Modified, in Unix nanoseconds, and Owner are carried along, and are no change by themselves.
	Modified int64 `json:"-"`
	Owner    Owner `json:"-"`
	// So are these, which only a saved run has. Stamp tells this state of the inode from any other.
	// Files with the same Inode and Sum are hard links. Attributes is from [AttributesOf].
	Stamp      string `json:"-"`
	Inode      uint64 `json:"-"`
	Attributes string `json:"-"`
}

// An Owner is a file's user and group, if they are known.
type Owner struct {
	UID, GID int
	Known    bool
}

// EntryOf returns all of an entry that needs no reading: it lacks the sum.
func EntryOf(name string, info fs.FileInfo) Entry {
	e := Entry{
		Path:     name,
		Kind:     Special,
		Mode:     info.Mode() & modeBits,
		Modified: info.ModTime().UnixNano(),
		Owner:    ownerOf(info),
	}
	switch {
	case info.IsDir():
		e.Kind = Dir
	case info.Mode().IsRegular():
		e.Kind, e.Size = File, info.Size()
	case info.Mode().Type() == fs.ModeSymlink:
		e.Kind, e.Mode = Link, 0
	}
	return e
}

// Same reports whether going from one entry to the other is no change. Every diff is decided here.
func (e Entry) Same(other Entry) bool {
	if e.Kind != other.Kind || e.Mode != other.Mode {
		return false
	}
	// Even `git status` rewrites the index, with the same files staged.
	if e.Staged != "" && e.Staged == other.Staged {
		return true
	}
	return e.Sum == other.Sum && e.Size == other.Size
}

// portable returns the part of an entry that other backends know.
func (e Entry) portable() Entry {
	switch e.Kind {
	case File:
		return Entry{Path: e.Path, Kind: File, Mode: e.Mode.Perm(), Size: e.Size, Sum: e.Sum}
	case Link:
		return Entry{Path: e.Path, Kind: Link, Sum: e.Sum}
	default:
		return Entry{Path: e.Path, Kind: e.Kind}
	}
}

// Sort puts a directory before what is in it.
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

// isPathBelow reports whether a path is clean, and names something below the directory that it starts at.
func isPathBelow(name string) bool {
	if name == "." || !isCString(name) {
		return false
	}
	return path.Clean(name) == name && filepath.ToSlash(name) == name && filepath.IsLocal(name)
}

func isCString(text string) bool { return len(text) < pathMax && !strings.ContainsRune(text, 0) }

func isSHA256(sum string) bool {
	return len(sum) == 2*sha256.Size && strings.Trim(sum, "0123456789abcdef") == ""
}

// wellFormed judges an entry from elsewhere. It is true for a free name.
func (e Entry) wellFormed() bool {
	if !isPathBelow(e.Path) || e != e.portable() {
		return false
	}
	switch e.Kind {
	case File:
		return isSHA256(e.Sum) && e.Size >= 0 && e.Size <= MaxBytes
	case Link:
		return e.Sum != "" && isCString(e.Sum)
	default:
		return e.Kind == Dir || e.Kind == ""
	}
}

// Check returns what keeps a list from elsewhere from being a whole, sorted tree within the limits.
func Check(entries []Entry) error {
	dirs := map[string]bool{".": true}
	var size int64
	for i, e := range entries {
		size += e.Size
		inOrder := i == 0 || entries[i-1].Path < e.Path
		switch {
		case e.Kind == "" || !e.wellFormed():
			return fmt.Errorf("the entry for %.200q is malformed", e.Path)
		case !inOrder || !dirs[path.Dir(e.Path)]:
			return fmt.Errorf("%.200q is listed twice, out of order, or in no folder", e.Path)
		case i >= MaxEntries || size > MaxBytes:
			return errTooLarge
		}
		dirs[e.Path] = e.Kind == Dir
	}
	return nil
}
