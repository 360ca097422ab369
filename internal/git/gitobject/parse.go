package gitobject

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"strings"
)

// A Commit is a node of the history. An annotated tag is one too, with its target as its parent and no tree.
type Commit struct {
	Tree    ID
	Parents []ID
	Time    int64
}

// Commit reads a commit or a tag. Any other object gives one with no tree and no parents.
func (s *Store) Commit(id ID) (c Commit, err error) {
	o, err := s.read(id)
	if err != nil || o.kind != "commit" && o.kind != "tag" {
		return c, err
	}
	header, _, _ := bytes.Cut(o.content, []byte("\n\n"))
	for line := range strings.SplitSeq(string(header), "\n") {
		name, value, _ := strings.Cut(line, " ")
		switch name {
		case "tree":
			c.Tree = ID(strings.Clone(value))
		case "parent", "object":
			if ID(value).Valid() {
				c.Parents = append(c.Parents, ID(strings.Clone(value)))
			}
		case "committer", "tagger":
			seconds, _, _ := strings.Cut(strings.TrimSpace(value[strings.LastIndexByte(value, '>')+1:]), " ")
			c.Time, _ = strconv.ParseInt(seconds, 10, 64)
		}
	}
	return c, nil
}

// The modes of a tree's entries.
const (
	ModeDirectory  = 0o40000
	ModeFile       = 0o100644
	ModeExecutable = 0o100755
)

// An Entry is a name's value in a tree. It is zero for no such name.
type Entry struct {
	Mode uint32
	ID   ID
}

// Entry looks one name up in a tree.
func (s *Store) Entry(tree ID, name string) (Entry, error) {
	o, err := s.read(tree)
	if err != nil || o.kind != "tree" {
		return Entry{}, errUnreadable
	}
	idSize := len(tree) / 2
	for rest := o.content; len(rest) > 0; rest = rest[idSize:] {
		var header []byte
		header, rest, _ = bytes.Cut(rest, []byte{0})
		if len(rest) < idSize {
			return Entry{}, errUnreadable
		}
		octal, found, _ := bytes.Cut(header, []byte{' '})
		if string(found) == name {
			mode, err := strconv.ParseUint(string(octal), 8, 32)
			return Entry{uint32(mode), ID(hex.EncodeToString(rest[:idSize]))}, err
		}
	}
	return Entry{}, nil
}
