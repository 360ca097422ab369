package boundary

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/broker"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// privateCaches is where in the private temp directory a tool's cache goes when it cannot have the host's.
const privateCaches = ".cordon-cache/"

// baseEnvironment is the command's environment, with the settings that tools need in a sandbox.
func (b *Boundary) baseEnvironment(tempDir string) []string {
	env := environ.Set(b.spec.Command.Env, "TMPDIR", tempDir)
	env = environ.Set(env, "PWD", b.spec.Command.Dir)
	if !b.rules.At(b.rules.Workspace).Write {
		env = environ.Set(env, "GIT_OPTIONAL_LOCKS", "0") // or git status tries to refresh the index
	}
	if b.scope < notify.Writes {
		env = withDefaults(env, "FAKEROOTDONTTRYCHOWN=1") // no broker gives chown the error that fakeroot expects
	}
	if len(b.spec.Layers) > 1 {
		// A preview's workspace is a file system of its own, and the repository is above it.
		env = environ.Set(env, "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1")
	}
	// Or every npm command tries the network, and one that is denied takes 70 s to give up.
	env = withDefaults(env, "npm_config_update_notifier=false")
	env = withDefaults(env, "npm_config_fetch_retry_mintimeout=250", "npm_config_fetch_retry_maxtimeout=1000")
	if len(b.rules.Hosts) == 0 && !b.asks() {
		env = withDefaults(env, "PIP_RETRIES=0")
	}
	if b.inspector != nil {
		env = b.inspector.Trust.Environment(b.git.Environment(env))
	}
	return env
}

// redirectCaches points each tool whose cache is neither overlaid nor usable at one in privateTemp.
// The fallbacks do the same for an overlay that turns out not to mount.
func (b *Boundary) redirectCaches(
	env []string, privateTemp string, usable func(access.Verdict) bool,
) (_ []string, fallbacks []initproc.CacheFallback) {
	b.movedCaches = nil
	moved := map[string]bool{}
	move := func(cache access.ToolCache) {
		private := filepath.Join(privateTemp, privateDirOf(cache))
		b.movedCaches = append(b.movedCaches, broker.MovedCache{ToolCache: cache, Private: private})
		b.linkSettings(cache)
	}
	var staying []access.ToolCache
	for _, cache := range b.rules.Caches {
		if !cache.Movable() {
			continue
		}
		name, value := cache.Redirect(env, privateTemp+"/"+privateCaches+cache.Name)
		verdict, top := b.rules.At(cache.Dir), b.rules.Root(cache.Dir)
		mountsTop := func(step mounts.Step) bool { return step.Target == top }
		switch {
		case verdict.Store == access.Cache && slices.ContainsFunc(b.plan.Mounts.Steps, mountsTop):
			fallbacks = append(fallbacks, initproc.CacheFallback{Overlay: top, Name: name, Value: value})
			staying = append(staying, cache)
		case usable(verdict):
			staying = append(staying, cache)
		case !b.rules.OpensIn(cache):
			env = environ.Set(env, name, value)
			moved[cache.Name] = true
			move(cache)
		}
	}
	// One variable may move several directories, of which only some had to be.
	for _, cache := range staying {
		if moved[cache.Name] {
			b.linkInTemp(cache.Dir, privateDirOf(cache))
			move(cache) // an earlier run may have made a directory there, before the host had its own
		}
	}
	return env, fallbacks
}

// privateDirOf returns what stands in for a cache, relative to the private temp directory.
func privateDirOf(cache access.ToolCache) string {
	return filepath.Join(privateCaches, cache.Name, cache.As)
}

// linkSettings lets a tool that keeps its settings with its cache, as Gradle and Cargo do,
// find them in the private one. It would otherwise use the public registry without a word.
func (b *Boundary) linkSettings(cache access.ToolCache) {
	if !b.rules.At(cache.Dir).ShowsHost() {
		return
	}
	for _, name := range cache.Keep {
		host, private := cache.Kept(name), filepath.Join(privateDirOf(cache), name)
		if b.rules.FoundAbsent(host) {
			continue
		}
		if cache.HasDefault(name) && paths.Exists(host) {
			b.dropDefault(private)
		}
		b.linkInTemp(host, private)
	}
}

// dropDefault removes the settings that a tool made for itself before the host had any.
func (b *Boundary) dropDefault(name string) {
	temp, err := os.OpenRoot(b.temp.Temp)
	if err != nil {
		return
	}
	defer temp.Close()
	info, err := temp.Lstat(name)
	if err == nil && info.Mode().IsRegular() {
		_ = temp.Remove(name)
	}
}

// linkInTemp makes a symlink to a target that exists.
// Where an earlier run has left the symlink or a file of its own, that stays.
func (b *Boundary) linkInTemp(target, name string) {
	if !paths.Exists(target) {
		return
	}
	temp, err := os.OpenRoot(b.temp.Temp)
	if err != nil {
		return
	}
	defer temp.Close()
	_ = temp.MkdirAll(filepath.Dir(name), 0o700)
	_ = temp.Symlink(target, name)
}

// withDefaults adds environment variables that go together, unless one of them is set.
func withDefaults(env []string, defaults ...string) []string {
	for _, entry := range defaults {
		name, _, _ := strings.Cut(entry, "=")
		prefix := strings.ToLower(name) + "="
		if slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(strings.ToLower(own), prefix) }) {
			return env
		}
	}
	return append(env, defaults...)
}
