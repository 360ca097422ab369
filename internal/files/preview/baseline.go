package preview

import (
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A baseline is what the real directories held when the run began. Timestamps cannot stand in for it:
// a deleted file has none, and a file keeps its own when a directory above it is renamed.
type baseline struct {
	began time.Time

	mu   sync.Mutex
	dirs map[filetree.Location]listing
}

// A listing is one real directory and its names, sorted.
type listing struct {
	info  fs.FileInfo
	names []string
}

func newBaseline() *baseline {
	return &baseline{began: time.Now(), dirs: map[filetree.Location]listing{}}
}

func (b *baseline) add(at filetree.Location, l listing) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dirs[at] = l
}

// listing is not known for a directory that changed before it could be listed, or that was never reached.
func (b *baseline) listing(at filetree.Location) (l listing, known bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l, known = b.dirs[at]
	return l, known
}

func (l listing) has(name string) bool {
	_, found := slices.BinarySearch(l.names, name)
	return found
}

// changed reports whether a real file was written, renamed or given other attributes since the run began.
func (b *baseline) changed(info fs.FileInfo) bool {
	return changedAt(info) > b.began.UnixNano() && changedAt(info) <= time.Now().UnixNano()
}

// A history is what became of a real directory during the run.
type history struct {
	// replaced: another directory had this path, or one above it, or that cannot be ruled out.
	replaced bool
	// arrived: the path was free, so all that is below it has come since.
	arrived bool
	// changed: names in it may have come or gone.
	changed bool
}

// historyOf judges the real directory that is at a location now. For a root, parent is the zero value.
func (b *baseline) historyOf(at filetree.Location, now fs.FileInfo, parent history) history {
	h := history{replaced: parent.replaced, arrived: parent.arrived, changed: b.changed(now)}
	first, known := b.listing(at)
	if known && !os.SameFile(first.info, now) {
		h.replaced = true
	}
	// A rename changes both the directory and its parent.
	if h.arrived || !h.changed || !parent.changed {
		return h
	}
	siblings, parentKnown := b.listing(at.Parent())
	switch {
	case known:
		// A new name in it sets both times. It may have been swapped and then swapped back if they differ.
		h.replaced = h.replaced || changedAt(now) != now.ModTime().UnixNano()
	case parentKnown && !siblings.has(at.Name()):
		h.arrived = true
	default:
		h.replaced = true
	}
	return h
}

// mayHaveHad reports whether a name that is free now may have been taken when the run began.
func (b *baseline) mayHaveHad(at filetree.Location, parent history) bool {
	if siblings, known := b.listing(at.Parent()); known {
		return siblings.has(at.Name())
	}
	return parent.changed && !parent.arrived
}
