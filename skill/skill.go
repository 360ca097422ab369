// Package skill finds and reads Agent Skills, and turns the call of one's script
// into a request for a [runner.Runner], which holds the gates.
//
// A skill's name, description and instructions are its author's text. Escape
// them before showing them.
package skill

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon/internal/skills/frontmatter"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// A Skill is what its front matter says, and where it was found.
type Skill struct {
	Name          string `json:"name"`
	Description   string `json:"description"`
	License       string `json:"license,omitempty"`
	Compatibility string `json:"compatibility,omitempty"`
	// AllowedTools is passed on for the agent. It allows nothing in Cordon.
	AllowedTools []string          `json:"allowed_tools,omitempty"`
	Metadata     map[string]string `json:"metadata,omitempty"`

	Source Source `json:"source"`
	// Dir is absolute and has no links. It is empty for a stored skill.
	Dir string `json:"dir,omitempty"`
	// Shadows says where other skills of this name are, which are not used or did not load.
	Shadows []string `json:"shadows,omitempty"`
}

// A Source is the kind of place that a skill was found in.
type Source string

// The sources. Of two skills with one name, the one from the earlier source is used.
const (
	FromWorkspace Source = "workspace"
	FromDirs      Source = "added"
	FromHome      Source = "home"
	FromStore     Source = "stored"
)

// A Warning is something that was guessed or left out.
type Warning struct {
	Path    string `json:"path"`
	Message string `json:"message"`
}

func (s Skill) where() string {
	if s.Dir == "" {
		return "the stored skill " + s.Name
	}
	return s.Dir
}

// read takes the start of the file that makes a folder a skill. The matter's
// problems are then all that departs from the specification.
func read(head []byte, folder, file string) (Skill, *frontmatter.Matter, error) {
	m, err := frontmatter.Parse(head)
	if err != nil {
		return Skill{}, nil, err
	}
	note := func(weight frontmatter.Weight, format string, args ...any) {
		m.Problems = append(m.Problems, frontmatter.Problem{Weight: weight, Text: fmt.Sprintf(format, args...)})
	}
	if file != skilltree.Instructions {
		note(frontmatter.Saved, "the file should be named %s", skilltree.Instructions)
	}
	s := Skill{
		Name:          m.Name,
		Description:   m.Description,
		License:       m.License,
		Compatibility: m.Compatibility,
		AllowedTools:  m.AllowedTools,
		Metadata:      m.Metadata,
	}
	switch unusable, own := skilltree.CheckName(m.Name), filepath.Base(folder); {
	case unusable != nil:
		s.Name = own
		if m.Name != "" {
			note(frontmatter.Fault, "%v, so it goes by its folder's", unusable)
		}
	case !skilltree.SameName(m.Name, own):
		note(frontmatter.Fault, "its name is %.80q, and its folder's is %.80q", m.Name, own)
	}
	return s, m, skilltree.CheckName(s.Name)
}

// headSize holds the front matter of nearly every skill.
const headSize = 8 << 10

// wholeLines cuts the start of a file where a line ends. It is nil for UTF-16.
func wholeLines(start []byte) []byte {
	if len(start) < headSize {
		return start
	}
	start = start[:headSize]
	if bytes.IndexByte(start, 0) >= 0 {
		return nil
	}
	return start[:bytes.LastIndexByte(start, '\n')+1]
}

// instructionsOf returns a skill's SKILL.md as it was hashed.
func instructionsOf(tree *skilltree.Tree) (name string, content []byte, err error) {
	entry, found := tree.Top(skilltree.Instructions)
	if !found {
		return "", nil, errors.New("it has no SKILL.md of its own")
	}
	content, err = tree.Read(entry)
	if len(content) > skilltree.MaxInstructions {
		return "", nil, errLongInstructions
	}
	name = skilltree.Instructions
	if strings.EqualFold(entry.Path, name) {
		name = entry.Path
	}
	return name, content, err
}

var errLongInstructions = errors.New("its SKILL.md is larger than 1 MiB")
