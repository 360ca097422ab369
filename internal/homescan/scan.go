// Package homescan finds what to hide in a home directory and beside a workspace:
// the places that places.txt names, and what is private by its own permissions.
//
// It runs before every command, so it reads no file and bounds its search of each program's directory.
package homescan

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/mask"
	"github.com/cordon-run/cordon/internal/paths"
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

// A Finding is a place that exists. Its path may have links in it.
type Finding struct {
	Path string
	Kind Kind
	// Format is set for a [Mixed] file.
	Format mask.Format
}

// The bounds of the search in one program's directory. What lies nearest its top comes first.
const (
	maxDirs    = 24
	maxEntries = 256
	// maxListed bounds one listing, and so the entries of a shared directory.
	maxListed = 4096
	// crowd is how many private entries are hidden as their directory, if they are most of it. Each costs a mount.
	crowd = 16
)

// A Scan collects findings. All the paths that it is given are absolute and have no links.
type Scan struct {
	// Needed lists what must stay readable whatever its mode, such as the workspace.
	Needed []string
	// Hidden reports whether a path is hidden already.
	Hidden func(path string) bool

	Found []Finding

	reader reader
}

// A dir is a directory to search.
type dir struct {
	path  string
	place *place
	// private is set if it, or a directory above it, is private and could not be hidden whole.
	private bool
}

// Home searches the dot entries of a home directory.
func (s *Scan) Home(home string) { s.shared(dir{path: home, place: places().home}, home) }

// Moved searches path as if it were at usual, which is relative to a home directory.
func (s *Scan) Moved(path, usual string) {
	place := places().lookup(usual)
	info, ok := lstat(path)
	if ok && place != unknown {
		s.top(entry{parent: paths.Parent(path), name: path[strings.LastIndexByte(path, '/')+1:], info: info}, place)
	}
}

// shared searches a directory that many programs use. home is the same path for a home directory, or else empty.
func (s *Scan) shared(d dir, home string) {
	open, ok := s.reader.open(d.path)
	if !ok {
		return
	}
	defer open.close()
	for _, name := range s.reader.names(open, maxListed) {
		place := placeOf(d.place, name)
		if home != "" && name[0] != '.' {
			s.listed(paths.Join(d.path, name), d.place.child(name))
			continue
		}
		if place.heading == harmless {
			s.listed(d.path+"/"+name, place)
			continue
		}
		info, ok := open.lstat(name)
		if ok {
			s.top(entry{parent: strings.TrimSuffix(d.path, "/"), name: name, info: info}, place)
		}
	}
}

func placeOf(parent *place, name string) *place {
	if place := parent.child(name); place != unknown {
		return place
	}
	return places().anywhere.child(name)
}

// An entry is a name in a directory.
type entry struct {
	parent, name string
	info
}

func (e entry) path() string { return e.parent + "/" + e.name }

// top judges an entry of a shared directory, and searches it.
func (s *Scan) top(e entry, place *place) {
	first, enter := s.judge(e, place, false, true)
	if !enter {
		return
	}
	if place.heading == shared {
		s.shared(first, "")
		return
	}
	queue, left := []dir{first}, maxEntries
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
		queue, left = append(queue, below...), left-count
	}
}

// search judges the entries of a directory, and returns those to search next and how many there were.
func (s *Scan) search(d dir, limit int) (below []dir, count int) {
	open, ok := s.reader.open(d.path)
	if !ok {
		return nil, 0
	}
	defer open.close()
	before, names := len(s.Found), s.reader.names(open, limit)
	for _, name := range names {
		info, ok := open.lstat(name)
		if !ok {
			continue
		}
		next, enter := s.judge(entry{parent: d.path, name: name, info: info}, placeOf(d.place, name), d.private, false)
		if enter {
			below = append(below, next)
		}
	}
	found := len(s.Found) - before
	if found >= crowd && 2*found > len(names) && !s.holdsNeeded(d) {
		isPrivate := func(f Finding) bool { return f.Kind == Private }
		s.Found = append(s.Found[:before], slices.DeleteFunc(s.Found[before:], isPrivate)...)
		s.Found = append(s.Found, Finding{Path: d.path, Kind: Private})
		return nil, len(names)
	}
	return below, len(names)
}

// judge notes an entry that is to be hidden, or returns the directory to search.
func (s *Scan) judge(e entry, place *place, inPrivate, atTop bool) (next dir, enter bool) {
	if s.named(e, place) {
		return dir{}, false
	}
	isPrivate := inPrivate || e.private()
	if e.mode.IsRegular() && (!isPrivate || e.empty) {
		return dir{}, false
	}
	path := e.path()
	if e.mode.Type() == fs.ModeSymlink {
		var ok bool
		path, e.info, ok = follow(path)
		// Below the top, a link to a directory could lead the search anywhere.
		if !ok || e.mode.IsDir() && !atTop {
			return dir{}, false
		}
		isPrivate = e.private()
	}
	next = dir{path: path, place: place, private: isPrivate && place.heading != shared}
	switch {
	case !e.mode.IsDir() && !e.mode.IsRegular(), s.Hidden(path):
		return dir{}, false
	case place.heading == shared:
		return next, true
	case paths.WithinAny(path, s.Needed):
		s.listed(path, place)
		return dir{}, false
	case isPrivate && !s.holdsNeeded(next):
		s.Found = append(s.Found, Finding{Path: path, Kind: Private})
		s.listed(path, place) // a grant for the directory must not open these
		return dir{}, false
	}
	return next, e.mode.IsDir()
}

// named deals with an entry that is judged by its name alone, and reports whether it is one.
func (s *Scan) named(e entry, place *place) bool {
	format, mixed := place.format()
	switch {
	case mixed:
		s.Found = append(s.Found, Finding{Path: e.path(), Kind: Mixed, Format: format})
	case place.heading == secret || isEnvFile(e.name) && isFile(e.path()):
		s.Found = append(s.Found, Finding{Path: e.path(), Kind: Secret})
	case place.heading == harmless:
		s.listed(e.path(), place)
	default:
		return place.heading == code && e.mode.IsDir()
	}
	return true
}

// listed finds only what the list names below a directory.
func (s *Scan) listed(path string, place *place) {
	var names []string
	for name, child := range place.children {
		if child.heading != harmless || len(child.children) > 0 {
			names = append(names, name)
		}
	}
	if len(place.patterns) > 0 {
		names = s.reader.list(path, maxListed)
	}
	slices.Sort(names)
	for _, name := range names {
		child := place.child(name)
		if child == unknown {
			continue
		}
		info, ok := lstat(path + "/" + name)
		if ok && !s.named(entry{parent: path, name: name, info: info}, child) {
			s.listed(path+"/"+name, child)
		}
	}
}

func (s *Scan) holdsNeeded(d dir) bool {
	return d.place.holdsNeeded || slices.ContainsFunc(s.Needed, func(path string) bool { return paths.Within(path, d.path) })
}

// follow returns what a link leads to, if that is the person's own and no directory that holds the link.
func follow(link string) (string, info, bool) {
	target := paths.Canonical(link)
	info, ok := lstat(target)
	return target, info, ok && info.own && !paths.Within(link, target)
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
