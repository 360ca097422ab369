package provenance

import (
	"bytes"
	"container/heap"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/cordon-run/cordon/internal/git/gitobject"
)

// A File is one version of a path in the working tree.
type File struct {
	// Path is from the top of the working tree.
	Path       string
	Executable bool
	Content    []byte
}

func (f File) hash() gitobject.ID {
	return gitobject.ID(fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %t %s", f.Path, f.Executable, f.Content))))
}

// is allows for git's turning line ends into CRLF.
func (f File) is(entry gitobject.Entry) bool {
	mode := uint32(gitobject.ModeFile)
	if f.Executable {
		mode = gitobject.ModeExecutable
	}
	if entry.Mode != mode {
		return false
	}
	if entry.ID.Names("blob", f.Content) {
		return true
	}
	return entry.ID.Names("blob", bytes.ReplaceAll(f.Content, []byte("\r\n"), []byte("\n")))
}

// A History is the commits that no confined run made. It reads them as it needs them, newest first.
type History struct {
	store   *gitobject.Store
	ledger  ledger
	known   entries
	queue   queue
	visited map[gitobject.ID]bool
	trees   []gitobject.ID
	found   map[lookup]gitobject.Entry
}

type lookup struct {
	tree gitobject.ID
	name string
}

// History begins the run if it has not begun, and returns the history from before then. Close releases it.
func (r *Run) History() (*History, error) {
	if err := r.Begin(); err != nil {
		return nil, err
	}
	// The notes come first, since a run that ends meanwhile moves its commits from there to the ledger.
	var others [][]gitobject.Ref
	for _, path := range r.ledger.notes() {
		before, ok := readNote(path)
		if ok && path != r.note.Name() {
			others = append(others, before)
		}
	}
	known, err := r.ledger.read()
	if err != nil {
		return nil, err
	}
	for _, before := range others {
		for id, tags := range madeSince(r.ledger.gitDir, before, known) {
			known[id] |= tags
		}
	}
	h := &History{
		store:   gitobject.Open(r.ledger.gitDir),
		ledger:  r.ledger,
		known:   known,
		visited: map[gitobject.ID]bool{},
		found:   map[lookup]gitobject.Entry{},
	}
	for _, ref := range r.before {
		h.visit(ref.ID)
	}
	for id, tags := range known {
		if tags&tagLeft != 0 {
			h.visit(id)
		}
	}
	return h, nil
}

// Close releases the repository's files.
func (h *History) Close() { h.store.Close() }

// Has reports whether one of the commits has the file, or the working tree had it before [History.Vouch].
func (h *History) Has(f File) bool {
	return h.known[f.hash()]&tagVouched != 0 || h.Committed(f)
}

// Committed reports whether one of the commits has the file.
func (h *History) Committed(f File) bool { return h.search(f.Path, f.is) }

// Lacks reports whether one of the commits has no file at path.
func (h *History) Lacks(path string) bool {
	return h.search(path, func(entry gitobject.Entry) bool {
		return entry.Mode == 0 || entry.Mode == gitobject.ModeDirectory
	})
}

// Vouch records the user's own version of a file before git replaces it, so that `git stash pop` can bring it back.
func (h *History) Vouch(f File) error {
	if h.known[f.hash()]&tagVouched != 0 {
		return nil
	}
	return h.ledger.append(entries{f.hash(): tagVouched})
}

func (h *History) search(path string, matches func(gitobject.Entry) bool) bool {
	tried := map[gitobject.Entry]bool{}
	for i := 0; i < len(h.trees) || h.readMore(); i++ {
		entry, err := h.entry(h.trees[i], path)
		if err != nil || tried[entry] {
			continue
		}
		if matches(entry) {
			return true
		}
		tried[entry] = true
	}
	return false
}

func (h *History) entry(tree gitobject.ID, path string) (gitobject.Entry, error) {
	at := gitobject.Entry{Mode: gitobject.ModeDirectory, ID: tree}
	for name := range strings.SplitSeq(path, "/") {
		if at.Mode != gitobject.ModeDirectory {
			return gitobject.Entry{}, nil
		}
		key := lookup{at.ID, name}
		next, known := h.found[key]
		if !known {
			var err error
			next, err = h.store.Entry(at.ID, name)
			if err != nil {
				return next, err
			}
			h.found[key] = next
		}
		at = next
	}
	return at, nil
}

// readMore adds a tree, if there is another.
func (h *History) readMore() bool {
	for len(h.queue) > 0 {
		next := heap.Pop(&h.queue).(node)
		for _, parent := range next.Parents {
			h.visit(parent)
		}
		if h.known[next.id]&tagMade == 0 && next.Tree != "" {
			h.trees = append(h.trees, next.Tree)
			return true
		}
	}
	return false
}

func (h *History) visit(id gitobject.ID) {
	if h.visited[id] || h.known[id]&tagOpaque != 0 || len(h.visited) >= maxSearched {
		return
	}
	h.visited[id] = true
	if commit, err := h.store.Commit(id); err == nil {
		heap.Push(&h.queue, node{id: id, Commit: commit})
	}
}
