package statedir

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// Folders are one run's hold on the private directories of its workspace.
type Folders struct {
	// Temp is the directory that the run sees as /tmp.
	Temp string

	dir  string
	hold *hold
	// overlays has the step for each cache, and unmarking waits for Mounted.
	overlays  map[string]mounts.Step
	unmarking sync.WaitGroup
	// home is nil until it is needed.
	home *homeOverlay
	// gid and hasMountBelow are what the host says, except in tests.
	gid           int
	hasMountBelow func(dir string) bool
	// changing is the overlays' directory, locked from the run's first change to a cache.
	changing *os.File
	// scratch is set for directories that go with their run, so that syncing them is of no use.
	scratch bool
	// forRun is the directory of [Folders.ForRun], once it is made.
	forRun string
}

const placeholdersFile = "placeholders"

// Open makes the directories if they are not there, and keeps [Clean] away from them.
func Open(state, workspace string) (*Folders, error) {
	h, err := holdWorkspace(state, workspace)
	if err != nil {
		return nil, err
	}
	dir := privateDir(state, workspace)
	f, err := openAt(dir, dir+"/tmp", h)
	if err != nil {
		return nil, err
	}
	f.scratch = IsScratch(state, workspace)
	return f, nil
}

// Open returns the directories of a lasting sandbox, for its Temp.
func (l *Lasting) Open() (*Folders, error) {
	dir := l.kept + "/private"
	h, err := holdDir(dir)
	if err != nil {
		return nil, err
	}
	return openAt(dir, cmp.Or(l.Temp(), dir+"/tmp"), h)
}

func openAt(dir, temp string, h *hold) (*Folders, error) {
	f := &Folders{
		Temp:          temp,
		dir:           dir,
		hold:          h,
		overlays:      map[string]mounts.Step{},
		gid:           os.Getegid(),
		hasMountBelow: mountFinder(),
	}
	err := os.MkdirAll(f.Temp, 0o700)
	// Every time, as a command can change the mode of its /tmp.
	if err == nil {
		err = os.Chmod(f.Temp, 0o777|fs.ModeSticky)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return f, nil
}

// TempCaches makes the directory in Temp for tool caches.
// Whatever else a command has left under that name is moved aside.
func (f *Folders) TempCaches() (string, error) {
	path := f.Temp + "/" + TempCachesName
	info, err := os.Lstat(path)
	if err == nil && !info.IsDir() {
		_ = os.Rename(path, path+".moved-"+rand.Text()[:8]) // another run may have been first
	}
	err = os.Mkdir(path, 0o755)
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return path, err
}

// Listings returns the file in which the guard remembers the workspace's directories.
func (f *Folders) Listings() string { return f.dir + "/listings" }

// MirrorJournal returns the file that lists what the caches in Temp have taken over from the host's.
func (f *Folders) MirrorJournal() string { return f.dir + "/mirrors" }

// Constant returns a file with this content, to be mounted in place of the host's.
func (f *Folders) Constant(content string) (string, error) {
	path := f.dir + "/file-" + nameFor(content)
	if paths.StampOf(path).Size == int64(len(content)) && paths.Exists(path) {
		return path, nil
	}
	// Under its name it is always whole, and is never replaced while it is mounted.
	temp := path + "." + rand.Text()
	defer os.Remove(temp)
	if err := errors.Join(os.WriteFile(temp, []byte(content), 0o600), os.Chmod(temp, 0o644)); err != nil {
		return "", err
	}
	if err := os.Link(temp, path); err != nil && paths.StampOf(path).Size != int64(len(content)) {
		return path, os.Rename(temp, path) // it was cut short by a crash
	}
	return path, nil
}

// ForRun makes a directory for files that are mounted in this run alone. Close removes it.
func (f *Folders) ForRun() (_ string, err error) {
	if f.forRun == "" {
		f.forRun, err = os.MkdirTemp(f.dir, "run-")
	}
	return f.forRun, err
}

// Reserve clears the way for a mount point of this type at name below Temp,
// and notes what will have to be made for it.
func (f *Folders) Reserve(name string, kind fs.FileMode) error {
	temp, err := os.OpenRoot(f.Temp)
	if err != nil {
		return err
	}
	defer temp.Close()
	var made string
	parts := strings.Split(name, "/")
	for i := range parts {
		path, want := strings.Join(parts[:i+1], "/"), fs.ModeDir
		if path == name {
			want = kind
		}
		info, err := temp.Lstat(path)
		if err == nil && info.Mode()&(fs.ModeDir|fs.ModeSymlink) == want {
			continue
		}
		if err == nil {
			if err := temp.Rename(path, path+".moved-"+rand.Text()[:8]); err != nil {
				return err
			}
		}
		made += path + "\x00"
	}
	if made == "" {
		return nil
	}
	list, err := os.OpenFile(f.dir+"/"+placeholdersFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = list.WriteString(made)
	return errors.Join(err, list.Close())
}

// Close lets go of the directories. The last run out removes the mount points,
// since removing one would undo its mount in a run that is still going.
func (f *Folders) Close() error {
	f.home.unlock()
	if f.forRun != "" {
		_ = os.RemoveAll(f.forRun) // or it goes with the workspace's directories
	}
	list := f.dir + "/" + placeholdersFile
	if paths.Exists(list) && filelock.Try(f.hold.lock) && stillNamed(f.hold.lock) {
		f.removePlaceholders(list)
	}
	return f.hold.Close()
}

func (f *Folders) removePlaceholders(list string) {
	temp, err := os.OpenRoot(f.Temp)
	if err != nil {
		return
	}
	defer temp.Close()
	data, _ := os.ReadFile(list)
	for _, name := range slices.Backward(slices.Sorted(strings.SplitSeq(string(data), "\x00"))) {
		// A directory goes only if it is empty, and the command's own files are kept.
		if info, err := temp.Lstat(name); err == nil && !info.Mode().IsRegular() {
			_ = temp.Remove(name)
		}
	}
	_ = os.Remove(list)
}
