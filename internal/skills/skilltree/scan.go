package skilltree

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// The limits of one skill.
const (
	MaxFiles        = 10000
	MaxBytes        = 128 << 20
	MaxDepth        = 16
	MaxInstructions = 1 << 20
)

// Instructions is the file that makes a folder a skill.
const Instructions = "SKILL.md"

// Hint says what a skill may hold.
const Hint = "a skill has up to 10,000 readable files and 128 MiB, in folders up to 16 deep, " +
	"and a SKILL.md of up to 1 MiB"

// Skipped reports whether a name belongs to a tool, and so to no skill.
func Skipped(name string) bool {
	return slices.Contains([]string{".git", ".hg", ".svn", ".jj", ".bzr", "__pycache__"}, name)
}

type scan struct {
	Tree
	dir            string
	root           *os.Root
	files, folders int
	bytes          int64
}

// Scan hashes the skill in dir, which is absolute and has no links.
func Scan(dir string) (*Tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	s := &scan{dir: dir, root: root}
	s.Source = func(name string) ([]byte, error) { return paths.ReadIn(dir, name, MaxBytes) }
	// Names first, so that a skill over a limit is refused before any of it is read.
	if err := s.list(".", 0); err != nil {
		return nil, err
	}
	slices.SortFunc(s.Entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	slices.Sort(s.LeftOut)
	room, buffer := int64(MaxBytes), make([]byte, 64<<10)
	for i, e := range s.Entries {
		if e.IsFile() {
			s.Entries[i].Sum, err = s.hash(e.Path, &room, buffer)
			if err != nil {
				return nil, err
			}
		}
	}
	return &s.Tree, nil
}

var errTooLarge = errors.New("it holds more than 128 MiB")

func (s *scan) open(name string) (*os.File, error) {
	return s.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe
}

func (s *scan) list(folder string, depth int) error {
	s.folders++
	if s.folders > MaxFiles+1 {
		return errors.New("it has more than 10,000 folders")
	}
	if depth > MaxDepth {
		return fmt.Errorf("%s is more than 16 folders deep", folder)
	}
	dir, err := s.open(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		names, err := dir.ReadDir(256)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for i := 0; i < len(names) && err == nil; i++ {
			if !Skipped(names[i].Name()) {
				err = s.add(path.Join(folder, names[i].Name()), names[i], depth)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *scan) add(name string, found fs.DirEntry, depth int) error {
	if found.IsDir() {
		s.Entries = append(s.Entries, Entry{Path: name, Kind: Folder})
		return s.list(name, depth+1)
	}
	s.files++
	if s.files > MaxFiles {
		return errors.New("it has more than 10,000 files")
	}
	info, err := found.Info()
	switch {
	case err != nil:
		return err
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := filepath.Rel(s.dir, paths.Canonical(filepath.Join(s.dir, name)))
		if err == nil && filepath.IsLocal(target) {
			s.Entries = append(s.Entries, Entry{name, Link, filepath.ToSlash(target)})
		} else {
			s.LeftOut = append(s.LeftOut, name+" is a link that leaves the skill, and is left out")
		}
	case !info.Mode().IsRegular():
		s.LeftOut = append(s.LeftOut, name+" is not a regular file, and is left out")
	case info.Size() > MaxInstructions && strings.EqualFold(name, Instructions):
		return fmt.Errorf("%s is larger than 1 MiB", name)
	case info.Size() > MaxBytes-s.bytes:
		return errTooLarge
	default:
		s.bytes += info.Size()
		s.Entries = append(s.Entries, Entry{Path: name, Kind: kindOf(info.Mode())})
	}
	return nil
}

func kindOf(mode fs.FileMode) string {
	if mode&0o111 != 0 {
		return Program
	}
	return File
}

func (s *scan) hash(name string, room *int64, buffer []byte) (string, error) {
	file, err := s.open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s changed while it was read", name)
	}
	digest := sha256.New()
	size, err := io.CopyBuffer(digest, io.LimitReader(file, *room+1), buffer)
	*room -= size
	if *room < 0 {
		return "", errTooLarge
	}
	return hex.EncodeToString(digest.Sum(nil)), err
}
