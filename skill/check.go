package skill

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/skills/frontmatter"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// A Report is the outcome of [Check].
type Report struct {
	Dir  string `json:"dir"`
	Name string `json:"name"`
	// OK says that there are no Errors. Notes do not count against a skill.
	OK     bool     `json:"ok"`
	Errors []string `json:"errors"`
	Notes  []string `json:"notes"`
}

// A folder is a skill that was named by its path.
type folder struct {
	Skill
	tree         *skilltree.Tree
	matter       *frontmatter.Matter
	instructions []byte
}

// openFolder takes a skill's folder or its SKILL.md.
func openFolder(path string) (f folder, err error) {
	named := paths.Expand(path, account.Process().Home(), paths.Canonical("."))
	if strings.EqualFold(filepath.Base(named), skilltree.Instructions) && !paths.IsDir(named) {
		named = filepath.Dir(named)
	}
	dir := paths.Canonical(named)
	f.Dir = dir
	// First, so that a large folder that is no skill is not hashed.
	entries, err := os.ReadDir(dir)
	if err != nil {
		return f, cause(err)
	}
	if instructionsAmong(entries) == nil {
		return f, errors.New("it has no SKILL.md")
	}
	f.tree, err = skilltree.Scan(dir)
	if err != nil {
		return f, err
	}
	var file string
	file, f.instructions, err = instructionsOf(f.tree)
	if err != nil {
		return f, err
	}
	f.Skill, f.matter, err = read(f.instructions, named, file)
	f.Dir = dir
	return f, err
}

// Check holds the skill in a folder to the Agent Skills specification and to
// Cordon's limits, and reads its cordon.toml.
func Check(path string) Report {
	f, err := openFolder(path)
	report := Report{Dir: f.Dir, Name: f.Name, Errors: []string{}, Notes: []string{}}
	if err != nil {
		report.Errors = append(report.Errors, err.Error())
		return report
	}
	for _, problem := range f.matter.Problems {
		if problem.Weight == frontmatter.Saved {
			report.Notes = append(report.Notes, problem.Text)
		} else {
			report.Errors = append(report.Errors, problem.Text)
		}
	}
	own, err := config.ReadSkillFile(f.Dir, f.tree)
	if err != nil {
		report.Errors = append(report.Errors, err.Error())
	}
	report.Notes, report.OK = append(report.Notes, slices.Concat(f.tree.LeftOut, own.Ignored)...), len(report.Errors) == 0
	return report
}
