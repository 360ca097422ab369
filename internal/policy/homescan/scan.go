// Package homescan finds what to hide in a home directory and beside a workspace:
// the places that places.txt names, and what is private by its own permissions.
//
// It runs before every command, so it reads no file and bounds its search of each program's directory.
package homescan

import (
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/mask"
)

// A Kind says why a place was found.
type Kind uint8

// The kinds.
const (
	// Private is what only its owner may read.
	Private Kind = iota
	// Secret is known by its name.
	Secret
	// Mixed is a settings file that may have secrets in it.
	Mixed
)

// A Finding is a place that exists. Unless it is [Private], its path may have symlinks in it.
type Finding struct {
	Path string
	Kind Kind
	// Format is set for a [Mixed] file.
	Format mask.Format
}

// The bounds of the search in one program's directory. What lies nearest its top comes first.
const (
	maxDirs    = 24
	maxEntries = 128
	// maxListed bounds the listing of that top, and of a shared directory.
	maxListed = 4096
	// crowd is how many private entries are hidden as their directory, if they are most of it. Each costs a mount.
	crowd = 16
)

// Starting a thread takes as long as searching a few programs' directories.
const (
	maxHelpers        = 3
	programsPerHelper = 8
)

// A Scan collects findings.
type Scan struct {
	// Needed lists what must stay readable whatever its mode, such as the workspace. The paths have no symlinks.
	Needed []string
	// Hidden reports whether a path is hidden already. Several goroutines call it at once.
	Hidden func(path string) bool

	Found []Finding

	reader reader
	// programs has the programs' directories that are yet to be searched.
	programs []entry
}

// An entry is a file or directory to judge.
type entry struct {
	path  string
	place *place
	// private is set once it, or a directory above it that could not be hidden whole, is known to be.
	private bool
}

// Home searches the dot entries of a home directory, whose path has no symlinks.
func (s *Scan) Home(home string) {
	s.shared(entry{path: home, place: places().home})
	s.searchPrograms()
}

// Moved searches path as if it were at usual, which is relative to a home directory.
func (s *Scan) Moved(path, usual string) {
	e := entry{path: paths.Canonical(path), place: places().lookup(usual)}
	info, exists := lstat(e.path)
	if exists && e.place != unknown && !s.named(e) {
		s.top(e, info)
	}
	s.searchPrograms()
}

// shared searches a directory that many programs use.
func (s *Scan) shared(dir entry) {
	open, ok := s.reader.open(dir.path)
	if !ok {
		return
	}
	defer open.close()
	for _, name := range s.reader.names(open, maxListed) {
		if dir.place == places().home && name[0] != '.' {
			s.listed(entry{path: paths.Join(dir.path, name), place: dir.place.child(name)})
			continue
		}
		e := dir.child(name)
		if s.named(e) {
			continue
		}
		info, exists := open.lstat(name)
		if exists {
			s.top(e, info)
		}
	}
}

func (e entry) child(name string) entry {
	place := e.place.child(name)
	if place == unknown {
		place = places().anywhere.child(name)
	}
	if place == unknown && isEnvFile(name) && isFile(e.path+"/"+name) {
		place = envFile
	}
	return entry{path: strings.TrimSuffix(e.path, "/") + "/" + name, place: place, private: e.private}
}

// top judges an entry of a shared directory.
func (s *Scan) top(e entry, info info) {
	if info.mode.Type() == fs.ModeSymlink {
		e, info = follow(e)
	}
	if e.place.heading == shared {
		s.shared(e)
		return
	}
	e.private = info.private()
	if s.judge(e, info) {
		s.programs = append(s.programs, e)
	}
}

// searchPrograms shares the directories out among a few goroutines. The findings keep their order.
func (s *Scan) searchPrograms() {
	found := make([][]Finding, len(s.programs))
	var taken atomic.Int64
	work := func(reader reader) {
		own := Scan{Needed: s.Needed, Hidden: s.Hidden, reader: reader}
		for i := taken.Add(1) - 1; i < int64(len(found)); i = taken.Add(1) - 1 {
			own.searchProgram(s.programs[i])
			found[i], own.Found = own.Found, nil
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.NumCPU()-1, maxHelpers, len(found)/programsPerHelper) {
		helpers.Go(func() { work(reader{}) })
	}
	work(s.reader)
	helpers.Wait()
	s.Found = append(s.Found, slices.Concat(found...)...)
	s.programs = nil
}

func (s *Scan) searchProgram(top entry) {
	queue, left := []entry{top}, maxEntries
	for i := 0; i < len(queue); i++ {
		// What the list knows of, or what is private, is not left out for lack of time.
		bounded := i > 0 && !queue[i].private && queue[i].place == unknown
		if bounded && (i >= maxDirs || left <= 0) {
			continue
		}
		limit := maxListed
		if bounded {
			limit = maxEntries
		}
		below, count := s.search(queue[i], limit)
		queue = append(queue, below...)
		if i > 0 {
			left -= count
		}
	}
}

// search judges the entries of a directory, and returns those to search next and how many there were.
func (s *Scan) search(dir entry, limit int) (below []entry, count int) {
	open, ok := s.reader.open(dir.path)
	if !ok {
		return nil, 0
	}
	defer open.close()
	before, names := len(s.Found), s.reader.names(open, limit)
	for _, name := range names {
		e := dir.child(name)
		if s.named(e) {
			continue
		}
		info, exists := open.lstat(name)
		isLink := info.mode.Type() == fs.ModeSymlink
		if isLink {
			e, info = follow(e)
		}
		e.private = e.private || info.private()
		// This far down, a symlink to a directory could lead the search anywhere.
		if !exists || isLink && info.mode.IsDir() {
			continue
		}
		if s.judge(e, info) {
			below = append(below, e)
		}
	}
	found := len(s.Found) - before
	if found >= crowd && 2*found > len(names) && !s.holdsNeeded(dir) {
		s.Found = append(s.Found, Finding{Path: dir.path, Kind: Private})
		return nil, len(names)
	}
	return below, len(names)
}

// judge notes an entry that is to be hidden for its mode, and reports whether it is a directory to search.
func (s *Scan) judge(e entry, info info) bool {
	switch {
	case info.mode.IsRegular() && (!e.private || info.empty):
		return false
	case !info.mode.IsRegular() && !info.mode.IsDir():
		return false
	case e.place.heading == code && info.mode.IsDir():
		return false
	case paths.WithinAny(e.path, s.Needed):
		s.listed(e)
		return false
	case e.private && !s.holdsNeeded(e):
		s.Found = append(s.Found, Finding{Path: e.path, Kind: Private})
		s.listed(e) // a grant for the directory must not open these
		return false
	}
	return info.mode.IsDir()
}

// named deals with an entry that is judged by its name alone, and reports whether it is one.
func (s *Scan) named(e entry) bool {
	format, mixed := e.place.format()
	switch {
	case e.place.heading == harmless:
		s.listed(e)
	case s.Hidden(e.path):
	case mixed:
		s.Found = append(s.Found, Finding{Path: e.path, Kind: Mixed, Format: format})
	case e.place.heading == secret:
		s.Found = append(s.Found, Finding{Path: e.path, Kind: Secret})
	default:
		return false
	}
	return true
}

// listed finds only what the list names below a directory.
func (s *Scan) listed(dir entry) {
	if dir.place.isLeaf || dir.place == unknown {
		return
	}
	names := slices.Sorted(maps.Keys(dir.place.children))
	if len(dir.place.patterns) > 0 {
		names = s.reader.list(dir.path, maxListed)
	}
	for _, name := range names {
		e := entry{path: dir.path + "/" + name, place: dir.place.child(name)}
		if e.place == unknown {
			continue
		}
		_, exists := lstat(e.path)
		if exists && !s.named(e) {
			s.listed(e)
		}
	}
}

func (s *Scan) holdsNeeded(e entry) bool {
	inside := func(path string) bool { return paths.Within(path, e.path) }
	return e.place.holdsNeeded || slices.ContainsFunc(s.Needed, inside)
}

// follow returns what a symlink leads to. It stays with the symlink if that is another user's, or a directory above it.
func follow(link entry) (entry, info) {
	target := entry{path: paths.Canonical(link.path), place: link.place}
	found, exists := lstat(target.path)
	if !exists || !found.own || paths.Within(link.path, target.path) {
		return entry{path: link.path, place: unknown}, info{mode: fs.ModeSymlink}
	}
	return target, found
}

// info is what the search needs to know of a file.
type info struct {
	mode       fs.FileMode
	own, empty bool
}

// private reports whether neither the group nor others can read a file, or reach into a directory.
func (i info) private() bool {
	if i.mode.IsDir() {
		return i.mode&0o011 == 0
	}
	return i.mode&0o044 == 0
}
