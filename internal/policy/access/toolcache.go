package access

import (
	"cmp"
	_ "embed"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
)

//go:embed caches.txt
var cachesFile string

// A ToolCache is one directory that a tool writes to as a matter of course. caches.txt describes the fields.
type ToolCache struct {
	Name string
	// Dir is where the tool looks on the host. It may not exist. Spelling is the same, before its symlinks were resolved.
	Dir, Spelling string
	// Keep names what in Dir is not cache: a change to it should be asked for,
	// not made in private and lost.
	Keep []string
	// First is the program that makes its default settings by itself. See [ToolCache.HasDefault].
	First string
	// Cold names what in Dir must not be reached by symlinks.
	Cold []string
	// As is where Dir lies in the directory that [ToolCache.Redirect] is given.
	As string

	folder, linuxOnly bool
	variable          string
	// option is set where variable holds a list of options, and scheme where it holds a URL.
	option, scheme string
	// condition and program are the values of if= and for=.
	condition, program string
}

// Movable reports whether a variable can point the tool at another directory.
func (c ToolCache) Movable() bool { return c.variable != "" }

// Kept returns the host's path for one of Keep's names.
func (c ToolCache) Kept(name string) string {
	if strings.HasPrefix(name, "../") {
		return paths.Join(c.Spelling, name)
	}
	return c.Dir + "/" + name
}

// HasDefault reports whether a name below Dir is a kept file that First makes on its first run.
func (c ToolCache) HasDefault(name string) bool {
	return c.First != "" && strings.Contains(name, "/") && slices.Contains(c.Keep, name)
}

// Redirect returns the variable that makes the tool use dir instead.
func (c ToolCache) Redirect(env []string, dir string) (name, value string) {
	switch {
	case c.option != "":
		return c.variable, strings.TrimSpace(environ.Get(env, c.variable) + " " + c.option + dir)
	case c.scheme != "":
		return c.variable, c.scheme + strings.NewReplacer("%", "%25", " ", "%20", "#", "%23", "?", "%3F").Replace(dir)
	}
	return c.variable, dir
}

// PortableCaches returns the caches that any system can move to an empty directory, at no loss but time.
func (r *Rules) PortableCaches() []ToolCache {
	return slices.DeleteFunc(slices.Clone(r.Caches), func(c ToolCache) bool { return c.linuxOnly || !c.Movable() })
}

// knownCaches is caches.txt. Each Dir is still as it is written there.
var knownCaches = sync.OnceValue(func() []ToolCache {
	caches := make([]ToolCache, 0, 32)
	for line := range strings.Lines(cachesFile) {
		if line[0] >= 'a' {
			caches = append(caches, parseCache(strings.Fields(line)))
		}
	}
	return caches
})

func parseCache(fields []string) ToolCache {
	c := ToolCache{Name: fields[0], Dir: fields[1]}
	for _, field := range fields[2:] {
		key, value, _ := strings.Cut(field, "=")
		switch key {
		case "folder":
			c.folder = true
		case "linux":
			c.linuxOnly = true
		case "set":
			value, c.option, _ = strings.Cut(value, "+")
			c.variable, c.scheme, _ = strings.Cut(value, ":")
		case "as":
			c.As = value
		case "keep":
			c.Keep = strings.Split(value, ",")
		case "first":
			c.First = value
		case "cold":
			c.Cold = strings.Split(value, ",")
		case "if":
			c.condition = value
		case "for":
			c.program = value
		default:
			panic("caches.txt has an unknown option: " + field)
		}
	}
	return c
}

// A placer works out where the tools of a command with an environment look.
type placer struct {
	env, goEnv []string
	home       string
}

func newPlacer(env []string, home string) placer {
	p := placer{env: env, home: home}
	p.goEnv = readLines(p.place("$GOENV|$XDG_CONFIG_HOME/go/env"))
	return p
}

// place returns the first of the alternatives that has a value.
func (p placer) place(alternatives string) string {
	for place := range strings.SplitSeq(alternatives, "|") {
		start, _, _ := strings.Cut(place, "/")
		if dir := p.directory(start); dir != "" {
			return dir + place[len(start):]
		}
	}
	return ""
}

// directory returns what ~ or a variable stands for, or "".
func (p placer) directory(start string) string {
	name, isVariable := strings.CutPrefix(start, "$")
	if !isVariable {
		return p.home
	}
	for _, env := range [][]string{p.env, p.goEnv} {
		value := environ.Get(env, name)
		if name == "GOPATH" {
			value, _, _ = strings.Cut(value, string(filepath.ListSeparator))
		}
		if filepath.IsAbs(value) {
			return filepath.Clean(value)
		}
	}
	if usual := usualPlace(name); usual != "" {
		return p.home + usual
	}
	return ""
}

func usualPlace(variable string) string {
	if variable == "GOPATH" {
		return "/go"
	}
	i := slices.IndexFunc(relocations, func(r relocation) bool { return r.variable == variable })
	if i < 0 || !strings.HasPrefix(variable, "XDG_") {
		return ""
	}
	return strings.TrimPrefix(relocations[i].usual, "~")
}

// findToolCaches lists the caches of a command with this environment.
func (c *compiler) findToolCaches(env []string) []ToolCache {
	places := newPlacer(env, c.rules.Home)
	isNodeProject := paths.Exists(c.rules.Workspace + "/package.json")
	searchPath := filepath.SplitList(cmp.Or(environ.Get(env, "PATH"), c.rules.Account.Getenv("PATH")))
	caches := make([]ToolCache, 0, len(knownCaches()))
	for _, cache := range knownCaches() {
		if cache.program != "" && !isNodeProject {
			continue
		}
		cache.Dir = places.place(cache.Dir)
		cache.Spelling = cache.Dir
		if cache.condition == "present" && !paths.Exists(cache.Dir) {
			continue
		}
		has := func(dir string) bool { return paths.Exists(dir + "/" + cache.program) }
		if cache.program == "" || slices.ContainsFunc(searchPath, has) {
			caches = append(caches, cache)
		}
	}
	return caches
}

func readLines(path string) []string {
	path = paths.Canonical(path)
	data, _ := paths.ReadIn(paths.Parent(path), filepath.Base(path), 64<<10)
	return strings.Split(string(data), "\n")
}
