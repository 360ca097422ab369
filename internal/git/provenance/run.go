package provenance

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitobject"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// A Run is a time in which a confined command can change a repository. It is for one goroutine at a time.
type Run struct {
	state, workspace, home string
	ledger                 ledger
	// note is locked while the run lasts, and lists before. It tells other runs which
	// commits to distrust, also after a crash.
	note   *os.File
	before []gitobject.Ref
	// earlier is from [Run.Remember].
	earlier []gitobject.Ref
}

// New returns a run that has not begun. repo is the workspace's, or nil if the command may yet make one.
func New(state, workspace, home string, repo *gitrepo.Repo) *Run {
	gitDir := workspace + "/.git"
	if repo != nil {
		gitDir = repo.Common
	}
	return &Run{state: state, workspace: workspace, home: home, ledger: ledgerOf(state, gitDir)}
}

// Begin starts a run for changes that nothing observes, such as those that another machine sends back.
func Begin(state, workspace, home string) (*Run, error) {
	workspace = paths.Canonical(workspace)
	repo := gitrepo.Find(workspace, home)
	r := New(state, workspace, home, repo)
	if repo == nil {
		r.ledger.gitDir = "" // so that End takes any repository for new
		return r, nil
	}
	return r, r.Begin()
}

// GitDir returns the directory that holds the repository's objects.
func (r *Run) GitDir() string { return r.ledger.gitDir }

// Begun reports whether Begin has succeeded.
func (r *Run) Begun() bool { return r.note != nil }

// Begin must come before the command changes a ref.
func (r *Run) Begin() error {
	if r.Begun() {
		return nil
	}
	// A failure leaves the notes, which keep the commits distrusted.
	_ = r.ledger.settleCrashed()
	before := gitobject.Refs(r.ledger.gitDir)
	note, err := r.ledger.writeNote(before)
	if err != nil {
		return fmt.Errorf("note the repository's refs: %w", err)
	}
	r.note, r.before = note, before
	return nil
}

// End records the commits that have appeared since Begin. If it fails, a later run does so.
func (r *Run) End() {
	// The command may have pointed the workspace at a git directory of its own making.
	repo := gitrepo.Find(r.workspace, r.home)
	if repo != nil && repo.Common != r.ledger.gitDir {
		_ = ledgerOf(r.state, repo.Common).record(nil) // on a full disk the run's own record fails too
	}
	if !r.Begun() {
		return
	}
	if r.ledger.record(r.before) == nil {
		filelock.Remove(r.note)
	} else {
		_ = r.note.Close()
	}
	r.note = nil
}

// Remember notes the refs for [Run.Suspect], less those whose files the command may have changed.
func (r *Run) Remember(changed func(file string) bool) {
	r.earlier = unchanged(gitobject.Refs(r.ledger.gitDir), changed)
}

func unchanged(refs []gitobject.Ref, changed func(file string) bool) []gitobject.Ref {
	files := map[string]bool{} // thousands of packed refs share one
	for _, ref := range refs {
		if _, known := files[ref.File]; !known {
			files[ref.File] = changed(ref.File)
		}
	}
	return slices.DeleteFunc(slices.Clone(refs), func(ref gitobject.Ref) bool { return files[ref.File] })
}

// Suspect records the commits behind the refs whose files the command may have changed with no Begin.
func (r *Run) Suspect(changed func(file string) bool) error {
	all := gitobject.Refs(r.ledger.gitDir)
	before := unchanged(all, changed)
	if len(before) == len(all) {
		return nil
	}
	return r.ledger.record(append(before, r.earlier...))
}

func (l ledger) record(before []gitobject.Ref) error {
	known, err := l.read()
	if err != nil {
		return err
	}
	added := madeSince(l.gitDir, before, known)
	maps.DeleteFunc(added, func(id gitobject.ID, t tag) bool { return known[id]&t == t })
	return l.append(added)
}

func (l ledger) writeNote(refs []gitobject.Ref) (*os.File, error) {
	dir := filepath.Dir(l.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s%q\n", ledgerHeader, l.gitDir)
	for _, ref := range refs {
		fmt.Fprintf(&text, "%s %q\n", ref.ID, ref.Name)
	}
	note, err := os.CreateTemp(dir, filepath.Base(l.path)+".*")
	if err != nil {
		return nil, err
	}
	err = filelock.Wait(note)
	if err == nil {
		_, err = note.WriteString(text.String())
	}
	if err != nil {
		filelock.Remove(note)
		return nil, err
	}
	return note, nil
}

// notes lists the paths of the notes of runs that have not ended, or have crashed.
func (l ledger) notes() (found []string) {
	dir := filepath.Dir(l.path)
	all, _ := os.ReadDir(dir)
	for _, entry := range all {
		if strings.HasPrefix(entry.Name(), filepath.Base(l.path)+".") {
			found = append(found, filepath.Join(dir, entry.Name()))
		}
	}
	return found
}

// readNote returns false for a note that is empty or gone. Its run has changed no ref, or has recorded them.
func readNote(path string) (refs []gitobject.Ref, ok bool) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return nil, false
	}
	for line := range strings.Lines(string(data)) {
		id, quoted, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		name, _ := strconv.Unquote(quoted)
		if gitobject.ID(id).Valid() {
			refs = append(refs, gitobject.Ref{Name: name, ID: gitobject.ID(id)})
		}
	}
	return refs, true
}

// settleCrashed takes all that has appeared since a crashed run began for that run's work.
func (l ledger) settleCrashed() error {
	for _, path := range l.notes() {
		// Read first: a note that is not empty was locked by then.
		before, ok := readNote(path)
		if !ok || filelock.Held(path) {
			continue
		}
		if err := l.record(before); err != nil {
			return err
		}
		_ = os.Remove(path) // another run may have
	}
	return nil
}
