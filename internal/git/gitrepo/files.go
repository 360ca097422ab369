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

	"github.com/cordon-run/cordon/internal/base/paths"
)

// maxConfigs bounds the files that are followed, since includes can form a loop.
const maxConfigs = 64

// UserFiles returns the person's own config files, present or not, with those that they include,
// and the other files that they tell git to read.
func UserFiles(home string) (configs, others []string) {
	configs = []string{home + "/.gitconfig", paths.XDG("XDG_CONFIG_HOME", ".config") + "/git/config"}
	if moved := os.Getenv("GIT_CONFIG_GLOBAL"); filepath.IsAbs(moved) {
		configs = append(configs, paths.Join(moved))
	}
	return withIncludes(configs, home)
}

// Configs returns the config files of the repository and of its submodules, present or not,
// with those that its own include.
func (r *Repo) Configs(home string) []string {
	configs, _ := withIncludes([]string{r.Common + "/config", r.Dir + "/config.worktree"}, home)
	return append(configs, submoduleConfigs(r.Dir+"/modules", 4)...)
}

// submoduleConfigs searches a modules directory, in which a submodule's name can have slashes.
func submoduleConfigs(dir string, depth int) (configs []string) {
	if depth == 0 || !paths.IsDir(dir) {
		return nil
	}
	if paths.Exists(dir + "/HEAD") {
		return append(submoduleConfigs(dir+"/modules", depth), dir+"/config")
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries[:min(len(entries), maxConfigs)] {
		configs = append(configs, submoduleConfigs(dir+"/"+entry.Name(), depth-1)...)
	}
	return configs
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
