package access

import (
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A ToolCache is one directory that a tool writes to as a matter of course.
type ToolCache struct {
	Name string
	// Dir is where the tool looks on the host. It may not exist.
	Dir string
	// Keep names what in Dir is not cache: a change to it should be asked for,
	// not made in private and lost.
	Keep []string

	variable string
	option   string // set where variable holds a list of options
}

// Redirect returns the variable that makes the tool use dir instead.
func (c ToolCache) Redirect(env []string, dir string) (name, value string) {
	value = dir
	if c.option != "" {
		value = strings.TrimSpace(environ.Get(env, c.variable) + " " + c.option + dir)
	}
	return c.variable, value
}

// findToolCaches lists the caches of a command with this environment.
func findToolCaches(env []string, home string) []ToolCache {
	or := func(value, fallback string) string {
		if filepath.IsAbs(value) {
			return filepath.Clean(value)
		}
		return fallback
	}
	get := func(name, fallback string) string { return or(environ.Get(env, name), fallback) }
	xdg := get("XDG_CACHE_HOME", home+"/.cache")
	goEnv := readLines(get("GOENV", get("XDG_CONFIG_HOME", home+"/.config")+"/go/env"))
	goVar := func(name, fallback string) string { return get(name, or(environ.Get(goEnv, name), fallback)) }
	goPath, _, _ := strings.Cut(goVar("GOPATH", home+"/go"), string(filepath.ListSeparator))

	caches := []ToolCache{
		{Name: "go-build", Dir: goVar("GOCACHE", xdg+"/go-build"), variable: "GOCACHE"},
		{Name: "go-mod", Dir: goVar("GOMODCACHE", goPath+"/pkg/mod"), variable: "GOMODCACHE"},
		{Name: "npm", Dir: get("npm_config_cache", get("NPM_CONFIG_CACHE", home+"/.npm")), variable: "npm_config_cache"},
		{Name: "pip", Dir: get("PIP_CACHE_DIR", xdg+"/pip"), variable: "PIP_CACHE_DIR"},
		{Name: "uv", Dir: get("UV_CACHE_DIR", xdg+"/uv"), variable: "UV_CACHE_DIR"},
		{
			Name: "cargo", Dir: get("CARGO_HOME", home+"/.cargo"), variable: "CARGO_HOME",
			Keep: []string{"bin", "config", "config.toml", "env"},
		},
		{Name: "maven", Dir: home + "/.m2/repository", variable: "MAVEN_OPTS", option: "-Dmaven.repo.local="},
		{
			Name: "gradle", Dir: get("GRADLE_USER_HOME", home+"/.gradle"), variable: "GRADLE_USER_HOME",
			Keep: []string{"init.d", "init.gradle", "init.gradle.kts", "gradle.properties"},
		},
	}
	// Go notes the state of its checksum database beside the modules, and no
	// variable but GOPATH moves that.
	if paths.Exists(goPath + "/pkg") {
		return append(caches, ToolCache{Name: "go-pkg", Dir: goPath + "/pkg", variable: "GOPATH"})
	}
	if !paths.Exists(goPath) {
		return append(caches, ToolCache{Name: "go-path", Dir: goPath, variable: "GOPATH"})
	}
	return caches
}

func readLines(path string) []string {
	path = paths.Canonical(path)
	data, _ := paths.ReadIn(paths.Parent(path), filepath.Base(path), 64<<10)
	return strings.Split(string(data), "\n")
}
