package skilltree

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A Copy is a folder that stands in for a skill, and that its scripts can change.
type Copy struct {
	Dir string
	// Notes is a file, out of the scripts' reach, for what was placed last. With none, all is placed anew.
	Notes string
	// Script is the file that is about to run.
	Script string
	// Alone says that no script is using the copy, so that code which one has added can go.
	Alone bool
}

// notes are the entries that a copy was last given. Any other format counts as none.
type notes struct {
	Format  int     `json:"format"`
	Entries []Entry `json:"entries"`
	// Data lists the files that scripts may keep their state in.
	Data []string `json:"data"`
}

const notesFormat = 1

// Place brings a copy up to the tree. Code gets the bytes that were hashed.
// Other files stay as scripts have left them, until the skill's own change.
func (t *Tree) Place(c Copy) error {
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var last notes
	stored, _ := os.ReadFile(c.Notes)
	if bytejson.Unmarshal(stored, &last) != nil || last.Format != notesFormat {
		last = notes{}
	}
	for _, was := range slices.Backward(last.Entries) {
		if _, kept := find(t.Entries, was.Path); !kept && reopen(root, path.Dir(was.Path)) {
			_ = root.Remove(was.Path) // a folder stays if a script has put something in it
		}
	}
	now, linked := notes{Format: notesFormat, Entries: t.Entries}, t.linkedAsCode()
	for _, e := range t.Entries {
		was, _ := find(last.Entries, e.Path)
		_, isData := slices.BinarySearch(last.Data, e.Path)
		runsAsCode := e.Path == c.Script || linked[e.Path]
		if !isData || was != e || runsAsCode {
			isData, err = t.place(root, e)
			if err != nil {
				return err
			}
		}
		if isData && !linked[e.Path] {
			now.Data = append(now.Data, e.Path)
		}
	}
	if c.Alone {
		if err := t.removeAddedCode(root, "."); err != nil {
			return err
		}
	}
	fresh, err := bytejson.Marshal(now)
	if err != nil || c.Notes == "" || bytes.Equal(fresh, stored) {
		return err
	}
	return errors.Join(os.WriteFile(c.Notes+".new", fresh, 0o600), os.Rename(c.Notes+".new", c.Notes))
}

// place makes one entry as it was hashed, whatever a script has left under its name.
func (t *Tree) place(root *os.Root, e Entry) (isData bool, err error) {
	info, err := root.Lstat(e.Path)
	there := err == nil
	makeWay := func() error {
		if !there {
			return nil
		}
		_, err := statedir.RemoveIn(root, e.Path)
		return err
	}
	switch e.Kind {
	case Folder:
		if there && info.IsDir() {
			return false, keepOpen(root, e.Path, info)
		}
		return false, errors.Join(makeWay(), root.Mkdir(e.Path, 0o755))
	case Link:
		target, err := filepath.Rel(path.Dir(e.Path), e.Sum)
		if was, _ := root.Readlink(e.Path); was == target || err != nil {
			return false, err
		}
		return false, errors.Join(makeWay(), root.Symlink(target, e.Path))
	}
	data, err := t.Read(e)
	if err != nil {
		return false, err
	}
	isData = !isCode(e.Path, data)
	mode := map[string]fs.FileMode{File: 0o600, Program: 0o700}[e.Kind]
	data = runnable(e.Path, data)
	if there && info.Mode() == mode && holds(root, e.Path, data) {
		return isData, nil
	}
	if there && info.IsDir() {
		err = makeWay()
	}
	// By another name, so that a run that is going never finds half a file.
	const temp = ".cordon-placing"
	_, _ = statedir.RemoveIn(root, temp)
	return isData, errors.Join(err, create(root, temp, data, mode), root.Rename(temp, e.Path))
}

// reopen reports whether a folder is reached without a link, and undoes any mode that closes the way.
func reopen(root *os.Root, folder string) bool {
	if folder != "." && !reopen(root, path.Dir(folder)) {
		return false
	}
	info, err := root.Lstat(folder)
	return err == nil && info.IsDir() && keepOpen(root, folder, info) == nil
}

func keepOpen(root *os.Root, folder string, info fs.FileInfo) error {
	if info.Mode()&0o700 == 0o700 {
		return nil
	}
	return root.Chmod(folder, info.Mode().Perm()|0o700)
}

func holds(root *os.Root, name string, data []byte) bool {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	found, err := paths.ReadRegular(file, int64(len(data)))
	return err == nil && bytes.Equal(found, data)
}

func create(root *os.Root, name string, data []byte, mode fs.FileMode) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// removeAddedCode takes away what an interpreter could load in place of the
// skill's own code. The packages that a script has installed are kept.
func (t *Tree) removeAddedCode(root *os.Root, folder string) error {
	dir, err := root.OpenFile(folder, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	names, err := dir.ReadDir(-1)
	if err := errors.Join(err, dir.Close()); err != nil {
		return err
	}
	for _, found := range names {
		name := path.Join(folder, found.Name())
		_, own := find(t.Entries, name)
		switch {
		case found.IsDir() && isPackageFolder(found.Name()):
		case found.IsDir() && strings.Count(name, "/") < 2*MaxDepth && found.Name() != "__pycache__":
			var info fs.FileInfo
			info, err = found.Info()
			if err == nil {
				err = errors.Join(keepOpen(root, name, info), t.removeAddedCode(root, name))
			}
		case !own && couldBeLoaded(root, name, found):
			_, err = statedir.RemoveIn(root, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func couldBeLoaded(root *os.Root, name string, found fs.DirEntry) bool {
	return found.IsDir() || namedAsCode(name) || leaves(root, name, found)
}

func leaves(root *os.Root, name string, found fs.DirEntry) bool {
	if found.Type() != fs.ModeSymlink {
		return false
	}
	_, err := root.Stat(name)
	return err != nil
}
