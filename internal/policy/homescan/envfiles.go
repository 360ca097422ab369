package homescan

import (
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// isEnvFile is true for .env, .env.local and direnv's .envrc, and false for the samples that projects commit.
func isEnvFile(name string) bool {
	rest, ok := strings.CutPrefix(name, ".env")
	rest = strings.TrimPrefix(rest, "rc")
	if !ok || rest != "" && !strings.ContainsAny(rest[:1], "._-") {
		return false
	}
	samples := []string{"example", "sample", "template", "tpl", "tmpl", "dist", "defaults", "schema"}
	words := strings.FieldsFunc(strings.ToLower(rest), func(c rune) bool { return strings.ContainsRune("._-", c) })
	return !slices.ContainsFunc(words, func(word string) bool { return slices.Contains(samples, word) })
}

// isProjectSecret is also true for prod.env, and for the files in which package managers keep a project's login.
func isProjectSecret(name string) bool {
	stage, ok := strings.CutSuffix(name, ".env")
	if ok && stage != "" && stage != "go" { // go.env is part of a Go installation
		return isEnvFile(".env." + stage)
	}
	return isEnvFile(name) || slices.Contains([]string{".npmrc", ".netrc", ".pypirc"}, name)
}

// Beside searches the top of the directories beside a project, for .env files and their like and
// for repositories, bare ones too. homes are searched otherwise.
func Beside(project string, homes []string) (envFiles, repos []string) {
	var r reader
	parent := paths.Parent(project)
	inHome := slices.Contains(homes, parent)
	for _, name := range r.list(parent, maxListed) {
		sibling := paths.Join(parent, name)
		searchedOtherwise := inHome && name[0] == '.' || slices.Contains(homes, sibling)
		if sibling == project || searchedOtherwise {
			continue
		}
		for _, name := range r.list(sibling, maxListed) {
			switch {
			case name == ".git" || name == "HEAD":
				repos = append(repos, sibling)
			case isProjectSecret(name) && isFile(sibling+"/"+name):
				envFiles = append(envFiles, sibling+"/"+name)
			}
		}
	}
	return envFiles, repos
}

// isFile is false for a virtual environment named .env.
func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// list returns about limit names of a directory at most, and none for anything else.
func (r *reader) list(path string, limit int) []string {
	dir, ok := r.open(path)
	if !ok {
		return nil
	}
	defer dir.close()
	return r.names(dir, limit)
}
