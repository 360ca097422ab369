package undo

import (
	"bytes"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// What a tool can make again is not saved. docs/reference/undo.md has the same lists.

// rebuildableNames are directories that are known by their names alone.
var rebuildableNames = []string{
	"node_modules", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".nox",
	".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache",
}

// buildOutputs have names that people use too, so they count only beside their tool's file.
var buildOutputs = []struct{ name, beside string }{
	{"target", "Cargo.toml"},
	{"target", "pom.xml"},
	{"build", "build.gradle"},
	{"build", "build.gradle.kts"},
}

// venvNames are all that a Python environment may hold. People also make one around their sources.
var venvNames = []string{
	"pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc", "man", ".gitignore", ".lock", "CACHEDIR.TAG",
}

// cacheSignature starts a CACHEDIR.TAG. See https://bford.info/cachedir/.
const cacheSignature = "Signature: 8a477f597d28d172789f06886806bc55"

// looksRebuildable judges a directory by all but what git tracks.
func looksRebuildable(dir string) bool {
	name := path.Base(dir)
	if gitrepo.InDotGit(dir) {
		return false
	}
	if slices.Contains(rebuildableNames, name) {
		return true
	}
	for _, output := range buildOutputs {
		if output.name == name && paths.Exists(paths.Join(paths.Parent(dir), output.beside)) {
			return true
		}
	}
	if paths.Exists(dir + "/pyvenv.cfg") {
		return isOnlyVenv(dir)
	}
	return hasCacheTag(dir)
}

func isOnlyVenv(dir string) bool {
	entries, err := os.ReadDir(dir + "/.")
	isOther := func(e os.DirEntry) bool { return !slices.Contains(venvNames, e.Name()) }
	return err == nil && !slices.ContainsFunc(entries, isOther)
}

func hasCacheTag(dir string) bool {
	const name, maxTag = "CACHEDIR.TAG", 4096
	if !paths.Exists(dir + "/" + name) {
		return false
	}
	tag, _ := paths.ReadIn(dir, name, maxTag)
	return bytes.HasPrefix(tag, []byte(cacheSignature))
}

// inRebuildableName reports whether any part of a path is one of [rebuildableNames].
func inRebuildableName(file string) bool {
	isRebuildable := func(name string) bool { return slices.Contains(rebuildableNames, name) }
	return slices.ContainsFunc(strings.Split(file, "/"), isRebuildable)
}
