package preview

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// Extended attributes and ACLs stay with the real file: what replaces it, or is renamed from it, gets
// them. They are read when it goes, so they are no part of a change and cannot conflict.

// attributesFile is in undoDir, and has the attributes of what an apply replaced or removed.
const attributesFile = "attributes.json"

type savedAttributes struct {
	Format int              `json:"format"`
	Files  []fileAttributes `json:"files"`
}

// A typedSpot tells a file from the directory that takes its name, which does not get its attributes.
type typedSpot struct {
	spot
	Kind filetree.Kind `json:"kind"`
}

type fileAttributes struct {
	typedSpot
	Values filetree.Xattrs `json:"values"`
}

// noteAttributes reads those of a file or directory that is about to go.
func (w *swap) noteAttributes(dir folder, c change) {
	var file *os.File
	var err error
	if c.Before.Kind == filetree.Dir {
		file, err = dir.Open(".")
	} else {
		file, err = dir.open(c.name())
	}
	if err != nil {
		return // saving it reports that
	}
	defer file.Close()
	if set := filetree.ReadXattrs(file); set != nil {
		w.attributes[typedSpot{c.spot, c.Before.Kind}] = set
	}
}

func (w *swap) saveAttributes() error {
	if w.Undo || len(w.attributes) == 0 {
		return nil
	}
	saved := savedAttributes{Format: format}
	for at, set := range w.attributes {
		saved.Files = append(saved.Files, fileAttributes{at, set})
	}
	return writeJSON(filepath.Join(w.undoDir(), attributesFile), saved, w.syncsEach())
}

// loadAttributes finds none before an apply, nor where the file system has no attributes.
func (w *swap) loadAttributes() error {
	var saved savedAttributes
	err := readJSON(filepath.Join(w.undoDir(), attributesFile), &saved)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range saved.Files {
		w.attributes[file.typedSpot] = file.Values
	}
	return err
}

// passOnAttributes gives each renamed file those of its old name, and likewise the directories that moved with it.
func (w *swap) passOnAttributes() {
	added, removed := map[spot]bool{}, map[spot]bool{}
	for _, c := range w.changes {
		added[c.spot], removed[c.spot] = c.Before.Kind == "", c.After.Kind == ""
	}
	origins := renames(w.changes)
	for _, c := range w.changes {
		to, from := typedSpot{c.spot, c.After.Kind}, typedSpot{origins[c.spot].spot, c.After.Kind}
		for added[to.spot] && removed[from.spot] && w.attributes[to] == nil {
			w.attributes[to] = w.attributes[from]
			to, from = typedSpot{to.parent(), filetree.Dir}, typedSpot{from.parent(), filetree.Dir}
		}
	}
}

func (w *swap) attributesFor(c change, e entry) filetree.Xattrs {
	return w.attributes[typedSpot{c.spot, e.Kind}]
}
