package guard

import (
	"bytes"
	"encoding/binary"
	"iter"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// Remember makes surveys keep what they read in a file, which must be out of every command's reach.
func (g *Guard) Remember(file string) { g.listings = loadListings(file) }

// Survey finds the repositories below tops by looking, where no call showed
// them. Those that it has not seen before count as new unless known is set.
func (g *Guard) Survey(known bool, tops ...string) {
	s := survey{Guard: g, known: known, buffer: make([]byte, 32<<10)}
	defer s.unlocked.restore()
	g.listings.dropChanged()
	for _, top := range tops {
		if name := filepath.Base(top); marksRepository([]byte(name)) {
			s.note(paths.Parent(top), name)
		}
		if paths.IsDir(top) {
			s.walk(top)
		}
	}
	g.listings.save()
}

// A survey reads directories by itself, since package os makes and sorts a value for each file.
type survey struct {
	*Guard
	known    bool
	unlocked modes
	buffer   []byte
}

func (s *survey) walk(dir string) {
	if !s.rules.ChangesHost(dir) {
		return
	}
	found := s.listings.of(dir, s.read)
	for name := range names(found.marks) {
		s.note(dir, name)
	}
	for name := range names(found.dirs) {
		s.walk(dir + "/" + name)
	}
}

func names(list string) iter.Seq[string] {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == '/' })
}

func (s *survey) read(dir string) (found listing, count int) {
	// The layout of struct linux_dirent64.
	const sizeAt, typeAt, nameAt = 16, 18, 19
	if !s.known && unix.Access(dir, unix.R_OK|unix.X_OK) != nil {
		s.unlocked.open(s.rules, dir)
	}
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return found, -1
	}
	defer unix.Close(fd)
	var dirs, marks []byte
	for {
		n, err := unix.Getdents(fd, s.buffer)
		if n <= 0 && err != unix.EINTR {
			if err != nil {
				count = -1
			}
			return listing{dirs: string(dirs), marks: string(marks)}, count
		}
		for rest := s.buffer[:max(n, 0)]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[sizeAt:]):] {
			name, kind := rest[nameAt:nameAt+bytes.IndexByte(rest[nameAt:], 0)], rest[typeAt]
			count++
			if string(name) == "." || string(name) == ".." {
				continue
			}
			if marksRepository(name) {
				marks = append(append(marks, name...), '/')
			}
			if kind == unix.DT_DIR || kind == unix.DT_UNKNOWN && paths.IsDir(dir+"/"+string(name)) {
				dirs = append(append(dirs, name...), '/')
			}
		}
	}
}

// marksRepository is true of at least one name in or of every git directory.
// It takes bytes, as a survey asks it of every file.
func marksRepository(name []byte) bool {
	return bytes.EqualFold(name, []byte(".git")) || bytes.EqualFold(name, []byte("objects")) ||
		bytes.EqualFold(name, []byte("commondir"))
}

func (s *survey) note(dir, name string) {
	if gitrepo.IsDotGit(name) {
		dir = paths.Join(dir, name)
	}
	if s.known {
		s.watch(dir)
	} else if s.repos[dir] == nil {
		s.keep(dir, &baseline{})
	}
}
