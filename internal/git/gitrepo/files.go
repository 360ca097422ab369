package gitrepo

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
)

const (
	// maxConfigs bounds the files that are followed, since includes can form a loop.
	maxConfigs = 64
	// maxEntries bounds the submodules or worktrees in one directory, and maxNesting the directories above a submodule.
	maxEntries = 512
	maxNesting = 8
)

// UserFiles returns the person's own config files, present or not, with those that they include,
// and the other files that they tell git to read.
func UserFiles(person account.Account) (configs, others []string) {
	configs = usualUserConfigs(person)
	if moved := person.Getenv("GIT_CONFIG_GLOBAL"); filepath.IsAbs(moved) {
		configs = append(configs, paths.Join(moved))
	}
	return withIncludes(configs, person.Home())
}

func usualUserConfigs(person account.Account) []string {
	return []string{person.Home() + "/.gitconfig", person.ConfigDir() + "/git/config"}
}

// ConfigsIn returns the config files of a git directory, of its worktrees and of its submodules, present or not.
func ConfigsIn(gitDir string) []string { return configsIn(gitDir, maxNesting) }

func configsIn(gitDir string, depth int) []string {
	configs := []string{gitDir + "/config"}
	configs = append(configs, submoduleConfigs(gitDir+"/modules", depth)...)
	for _, worktree := range entriesOf(gitDir + "/worktrees") {
		configs = append(configs, worktree+"/config.worktree")
		configs = append(configs, submoduleConfigs(worktree+"/modules", depth)...)
	}
	return configs
}

// submoduleConfigs searches a modules directory, in which a submodule's name can have slashes.
func submoduleConfigs(dir string, depth int) (configs []string) {
	if depth == 0 {
		return nil
	}
	for _, entry := range entriesOf(dir) {
		if paths.Exists(entry + "/HEAD") {
			configs = append(configs, configsIn(entry, depth-1)...)
		} else {
			configs = append(configs, submoduleConfigs(entry, depth-1)...)
		}
	}
	return configs
}

// entriesOf returns the directories in dir. It follows no symlink, with which a command could make a loop.
func entriesOf(dir string) (dirs []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries[:min(len(entries), maxEntries)] {
		if entry.IsDir() {
			dirs = append(dirs, dir+"/"+entry.Name())
		}
	}
	return dirs
}

// Included returns the files, present or not, that git reads because of the config at path.
func Included(path string, content []byte, home string) (configs []string) {
	settings, _ := ParseConfig(content)
	for _, s := range settings {
		switch {
		case s.Name() == "extensions.worktreeconfig":
			configs = append(configs, paths.Parent(path)+"/config.worktree")
		case s.Value != "" && s.isInclude():
			configs = append(configs, paths.Expand(s.Value, home, paths.Parent(path)))
		}
	}
	return configs
}

// IsConfigOfGitDir reports whether path is a config file directly in a git directory.
func IsConfigOfGitDir(path string) bool {
	return IsConfig(filepath.Base(path)) && IsGitDir(paths.Parent(path))
}

func withIncludes(configs []string, home string) (_, others []string) {
	read := []string{
		"core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir", "http.sslcainfo",
	}
	for i := 0; i < min(len(configs), maxConfigs); i++ {
		if paths.Absent(configs[i]) {
			continue
		}
		for _, s := range readSettings(configs[i]) {
			switch {
			case s.Value == "":
			case s.isInclude():
				configs = append(configs, paths.Expand(s.Value, home, paths.Parent(configs[i])))
			case slices.Contains(read, s.Name()):
				others = append(others, paths.Expand(s.Value, home, "/"))
			}
		}
	}
	return configs, others
}

// Staged returns a test for whether the index has the content of a small file of the working tree.
// It goes by the hash, which a command cannot put there without knowing the content.
func (r *Repo) Staged() func(path string) bool {
	index := sync.OnceValue(func() []byte {
		data, _ := paths.ReadIn(r.Dir, "index", MaxIndex)
		return data
	})
	return func(path string) bool {
		if !paths.Within(path, r.Top) {
			return false
		}
		content, err := paths.ReadIn(paths.Parent(path), filepath.Base(path), MaxConfig)
		blob := fmt.Appendf(nil, "blob %d\x00%s", len(content), content)
		short, long := sha1.Sum(blob), sha256.Sum256(blob)
		return err == nil && (bytes.Contains(index(), short[:]) || bytes.Contains(index(), long[:]))
	}
}
