package skill

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/skills/frontmatter"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// instructionsAmong returns SKILL.md, in another letter case if need be, or nil.
func instructionsAmong(entries []fs.DirEntry) (found fs.DirEntry) {
	for _, e := range entries {
		if e.IsDir() || !strings.EqualFold(e.Name(), skilltree.Instructions) {
			continue
		}
		if found == nil || e.Name() == skilltree.Instructions {
			found = e
		}
	}
	return found
}

// readHead reads past the first lines only if the front matter goes on.
func readHead(dir, name string, entry fs.DirEntry, buffer *[headSize]byte) (Skill, *frontmatter.Matter, error) {
	path := filepath.Join(dir, entry.Name())
	if entry.Type() == fs.ModeSymlink {
		path = paths.Canonical(path)
		if !paths.Within(path, dir) {
			return Skill{}, nil, errors.New("it is a link that leaves the skill; link the skill's folder instead")
		}
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe
	if err != nil {
		return Skill{}, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil || !info.Mode().IsRegular():
		return Skill{}, nil, errors.New("it is not a regular file")
	case info.Size() > skilltree.MaxInstructions:
		return Skill{}, nil, errLongInstructions
	}
	content := buffer[:min(info.Size(), headSize)]
	if _, err := io.ReadFull(file, content); err != nil {
		return Skill{}, nil, err
	}
	if s, m, err := read(wholeLines(content), name, entry.Name()); err == nil || len(content) < headSize {
		return s, m, err
	}
	rest, err := paths.ReadAtMost(file, skilltree.MaxInstructions)
	if err != nil {
		return Skill{}, nil, err
	}
	return read(append(content, rest...), name, entry.Name())
}
