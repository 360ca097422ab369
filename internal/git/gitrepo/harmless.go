package gitrepo

import (
	"bytes"
	"slices"
	"strings"
)

// HarmlessChange reports whether two versions of a config file differ only in
// settings that cannot make git run a program or read other settings.
// mayCheckOutIn, if not nil, judges a value of core.worktree.
func HarmlessChange(before, after []byte, mayCheckOutIn func(dir string) bool) bool {
	if bytes.Equal(before, after) {
		return true
	}
	updated, err := ParseConfig(after)
	if err != nil {
		return false
	}
	// A broken file has no settings that could be carried over.
	old, _ := ParseConfig(before)
	skip := func(s Setting) bool {
		if s.Name() == "core.worktree" {
			return mayCheckOutIn != nil && mayCheckOutIn(s.Value)
		}
		return harmless(s)
	}
	return slices.Equal(slices.DeleteFunc(old, skip), slices.DeleteFunc(updated, skip))
}

func harmless(s Setting) bool {
	section := s.Section
	if s.Subsection != "" {
		section += ".*"
	}
	switch section + "." + s.Key {
	case "remote.*.url", "remote.*.pushurl", "submodule.*.url",
		"branch.*.remote", "branch.*.pushremote", "remote.pushdefault":
		return plainRemote(s.Value)
	case "submodule.*.update":
		return slices.Contains([]string{"checkout", "rebase", "merge", "none"}, s.Value)
	case "core.fsmonitor":
		return s.Value == "false"
	}
	keys := harmlessKeys(section)
	return keys == "*" || slices.Contains(strings.Fields(keys), s.Key)
}

// plainRemote is false for an address that names a helper program or that a
// program could take for an option.
func plainRemote(address string) bool {
	if strings.HasPrefix(address, "-") || strings.Contains(address, "://-") || strings.Contains(address, "@-") {
		return false
	}
	scheme, rest, _ := strings.Cut(address, ":")
	if strings.HasPrefix(rest, "//") {
		return slices.Contains([]string{"https", "http", "ssh", "git", "file"}, scheme)
	}
	return !strings.HasPrefix(rest, ":")
}

func harmlessKeys(section string) string {
	switch section {
	case "advice", "color", "color.*", "column", "i18n", "index", "pack", "rerere",
		"status", "feature", "author", "committer":
		return "*"
	case "core":
		return `repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks
			autocrlf eol safecrlf quotepath sparsecheckout sparsecheckoutcone untrackedcache preloadindex
			abbrev whitespace compression commentchar longpaths trustctime commitgraph splitindex`
	case "user":
		return "name email useconfigonly signingkey"
	case "branch":
		return "autosetupmerge autosetuprebase sort"
	case "branch.*":
		return "merge rebase description vscode-merge-base gh-merge-base"
	case "remote.*":
		return "fetch push tagopt prune prunetags mirror promisor partialclonefilter skipdefaultupdate gh-resolved"
	case "submodule":
		return "active recurse fetchjobs"
	case "submodule.*":
		return "active branch ignore shallow fetchrecursesubmodules"
	case "extensions":
		return "objectformat refstorage worktreeconfig partialclone relativeworktrees"
	case "init":
		return "defaultbranch"
	case "commit":
		return "gpgsign verbose cleanup status"
	case "tag":
		return "gpgsign sort"
	case "pull":
		return "rebase ff"
	case "push":
		return "default autosetupremote followtags"
	case "fetch":
		return "prune prunetags parallel writecommitgraph"
	case "merge":
		return "ff conflictstyle log renames renamelimit stat"
	case "rebase":
		return "autostash autosquash updaterefs stat"
	case "diff":
		return "algorithm renames renamelimit context colormoved mnemonicprefix noprefix"
	case "log":
		return "date decorate follow abbrevcommit"
	case "gc":
		return "auto autodetach autopacklimit"
	case "maintenance":
		return "auto"
	case "lfs":
		return "repositoryformatversion"
	}
	return ""
}
