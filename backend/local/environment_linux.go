package local

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// privateCaches is where in the private temp folder a tool's cache goes when it cannot have the host's.
const privateCaches = ".cordon-cache/"

// environment points tools at the private temp folder, and at a private cache
// where they cannot have the host's.
func (c *cell) environment(steps []mounts.Step) (env []string, instead []initproc.Instead) {
	private := access.TempDir
	if c.bare != nil {
		private = c.temp.Temp
	}
	env = environ.Set(environ.Set(c.cmd.Env, "TMPDIR", cmp.Or(c.ownTemp, access.TempDir)), "PWD", c.cmd.Dir)
	if !c.rules.At(c.rules.Workspace).Write {
		env = environ.Set(env, "GIT_OPTIONAL_LOCKS", "0") // or git status tries to refresh the index
	}
	if len(c.layers) > 1 {
		env = environ.Set(env, "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1") // a preview's workspace is one of its own, and the repository is above
	}
	// Or every npm command tries the network, and one that is denied takes 70 s to give up.
	env = withDefaults(env, "npm_config_update_notifier=false")
	env = withDefaults(env, "npm_config_fetch_retry_mintimeout=250", "npm_config_fetch_retry_maxtimeout=1000")
	if len(c.rules.Hosts) == 0 && !c.asks() {
		env = withDefaults(env, "PIP_RETRIES=0")
	}
	for _, cache := range c.rules.Caches {
		name, value := cache.Redirect(env, private+"/"+privateCaches+cache.Name)
		v, top := c.rules.At(cache.Dir), c.rules.Root(cache.Dir)
		overlaid := v.Store == access.Cache && slices.ContainsFunc(steps, func(step mounts.Step) bool { return step.Target == top })
		if overlaid {
			instead = append(instead, initproc.Instead{Overlay: top, Name: name, Value: value})
		} else if !v.WritesHost() && (c.bare == nil || !v.Write) {
			env = environ.Set(env, name, value)
			c.linkSettings(cache)
		}
	}
	return env, instead
}

// linkSettings lets a tool that keeps its settings with its cache, as Gradle and Cargo do,
// find them in the private one. It would otherwise use the public registry without a word.
func (c *cell) linkSettings(cache access.ToolCache) {
	for _, name := range cache.Keep {
		settings := cache.Dir + "/" + name
		if name == "bin" || !paths.Exists(settings) || !c.rules.At(cache.Dir).ShowsHost() {
			continue
		}
		temp, err := os.OpenRoot(c.temp.Temp)
		if err != nil {
			return
		}
		// Where an earlier run has left the link or a file of its own, that stays.
		_ = temp.MkdirAll(privateCaches+cache.Name, 0o700)
		_ = temp.Symlink(settings, privateCaches+cache.Name+"/"+name)
		_ = temp.Close()
	}
}

// withDefaults adds variables that go together, unless one of them is set.
func withDefaults(env []string, defaults ...string) []string {
	for _, entry := range defaults {
		name, _, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(strings.ToLower(own), strings.ToLower(name)+"=") }) {
			return env
		}
	}
	return append(env, defaults...)
}
