package filetree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/bytejson"
)

// Extended attributes and ACLs stay with the host's file: what replaces it, or is renamed from it, gets
// them. They are read when it goes, so they are no part of a change and cannot conflict.

// attributesFile is in undoDir, and has the attributes of what an apply replaced or removed.
const attributesFile = "attributes.json"

type savedAttributes struct {
	Format int              `json:"format"`
	Files  []fileAttributes `json:"files"`
}

// A typedLocation tells a file from the directory that takes its name, which does not get its attributes.
type typedLocation struct {
	Location
	Kind Kind `json:"kind"`
}

type fileAttributes struct {
	typedLocation
	Values xattrs `json:"values"`
}

// AttributesOf returns a file's for [Entry.Attributes], or "" if it has none.
func AttributesOf(file *os.File) string { return readXattrs(file).encode() }

func (s xattrs) encode() string {
	if len(s) == 0 {
		return ""
	}
	data, _ := bytejson.Marshal(s) // any map of bytes can be written
	return string(data)
}

// noteAttributes reads those of a file in dir that is about to go, or of dir itself if the change is of a directory.
func (g *engine) noteAttributes(dir Directory, c Change) {
	var file *os.File
	var err error
	if c.Before.Kind == Dir {
		file, err = dir.Open(".")
	} else {
		file, err = dir.OpenRegular(c.At().Name())
	}
	if err != nil {
		return // saving or replacing it reports that
	}
	defer file.Close()
	if set := readXattrs(file); set != nil {
		g.attributes[typedLocation{c.At(), c.Before.Kind}] = set
	}
}

func (g *engine) attributesFor(c Change, e Entry) xattrs {
	var own xattrs
	if e.Attributes != "" && bytejson.Unmarshal([]byte(e.Attributes), &own) == nil {
		return own
	}
	return g.attributes[typedLocation{c.At(), e.Kind}]
}

// passOnAttributes gives each renamed file those of its old name, and likewise the directories that moved with it.
func (g *engine) passOnAttributes(changes []Change) {
	added, removed := map[Location]bool{}, map[Location]bool{}
	for _, c := range changes {
		added[c.At()] = c.Adds()
		removed[c.At()] = c.Removes()
	}
	origins := Renames(changes)
	for _, c := range changes {
		to := typedLocation{c.At(), c.After.Kind}
		from := typedLocation{origins[c.At()].At(), c.After.Kind}
		for added[to.Location] && removed[from.Location] && g.attributes[to] == nil {
			g.attributes[to] = g.attributes[from]
			to = typedLocation{to.Parent(), Dir}
			from = typedLocation{from.Parent(), Dir}
		}
	}
}

func (t *Transaction) saveAttributes() error {
	if t.Undo || len(t.attributes) == 0 {
		return nil
	}
	saved := savedAttributes{Format: Format}
	for at, set := range t.attributes {
		saved.Files = append(saved.Files, fileAttributes{at, set})
	}
	return WriteJSON(filepath.Join(t.journal.undoDir(), attributesFile), saved, t.syncsEach)
}

// loadAttributes finds none before an apply, nor where the file system has no attributes.
func (t *Transaction) loadAttributes() error {
	var saved savedAttributes
	err := ReadJSON(filepath.Join(t.journal.undoDir(), attributesFile), &saved)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range saved.Files {
		t.attributes[file.typedLocation] = file.Values
	}
	return err
}
