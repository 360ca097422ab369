package guard

import (
	"bytes"
	"encoding/binary"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/paths"
)

// Survey finds the repositories below top by looking, where no call showed
// them. Those that it has not seen before count as new unless known is set.
func (g *Guard) Survey(top string, known bool) {
	s := survey{Guard: g, known: known, buffer: make([]byte, 32<<10)}
	defer s.unlocked.restore()
	if s.note(paths.Parent(top), []byte(filepath.Base(top))); paths.IsDir(top) {
		s.walk(top)
	}
}

// A survey reads folders by itself, since package os makes and sorts a value for each file.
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
	if !s.known && unix.Access(dir, unix.R_OK|unix.X_OK) != nil {
		s.unlocked.open(s.rules, dir)
	}
	for _, below := range s.list(dir) {
		s.walk(below)
	}
}

// list notes the names in a folder, and returns the folders among them.
func (s *survey) list(dir string) (below []string) {
	// The layout of struct linux_dirent64.
	const sizeAt, typeAt, nameAt = 16, 18, 19
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	for {
		n, err := unix.Getdents(fd, s.buffer)
		if n <= 0 && err != unix.EINTR {
			return below
		}
		for rest := s.buffer[:max(n, 0)]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[sizeAt:]):] {
			name, kind := rest[nameAt:nameAt+bytes.IndexByte(rest[nameAt:], 0)], rest[typeAt]
			if string(name) == "." || string(name) == ".." {
				continue
			}
			if s.note(dir, name); kind == unix.DT_DIR || kind == unix.DT_UNKNOWN && paths.IsDir(dir+"/"+string(name)) {
				below = append(below, dir+"/"+string(name))
			}
		}
	}
}

func (s *survey) note(dir string, name []byte) {
	switch {
	case bytes.EqualFold(name, []byte(".git")):
		dir = paths.Join(dir, string(name))
	case !bytes.EqualFold(name, []byte("objects")) && !bytes.EqualFold(name, []byte("commondir")):
		return
	}
	if s.known {
		s.watch(dir)
	} else if s.repos[dir] == nil {
		s.keep(dir, &baseline{})
	}
}
