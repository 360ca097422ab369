package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// BackendNames lists the backends, the default first.
var BackendNames = []string{"local", "worker", "opensandbox", "virtual"}

// Backends is the choice of a backend, and the settings of each. Paths are absolute.
type Backends struct {
	Name string

	Worker      struct{ Address, TokenFile, CAFile string }
	OpenSandbox struct {
		URL, APIKeyFile, Image, WorkDir string
		Env                             []string
		Timeout, Lifetime               time.Duration
		Reuse                           bool
	}
	Virtual struct {
		Preset, Python, PythonLib, Packages string
		Reuse                               bool
	}
}

// Same reports whether both choose one backend, with the same settings.
func (b Backends) Same(other Backends) bool {
	settings := func(b Backends) any {
		return map[string]any{"worker": b.Worker, "opensandbox": b.OpenSandbox, "virtual": b.Virtual}[b.Name]
	}
	return b.Name == other.Name && reflect.DeepEqual(settings(b), settings(other))
}

// OnHost reports whether commands run on this host's own files, inside its kernel's boundary.
func (b Backends) OnHost() bool {
	return b.Name == "local" || b.Name == "worker" && b.Worker.Address == ""
}

func (c *Config) backendKeys() []key {
	w, o, v := &c.Backends.Worker, &c.Backends.OpenSandbox, &c.Backends.Virtual
	span := func(v value) (time.Duration, error) { return v.duration(false) }
	keys := []key{
		text("worker.address", &w.Address),
		secretFile("worker.token_file", &w.TokenFile),
		obeyedPath("worker.ca_file", &w.CAFile),
		text("opensandbox.url", &o.URL),
		secretFile("opensandbox.api_key_file", &o.APIKeyFile),
		text("opensandbox.image", &o.Image),
		text("opensandbox.work_dir", &o.WorkDir),
		variables("opensandbox.env", &o.Env),
		onOff("opensandbox.reuse", &o.Reuse),
		ifSet(limit("opensandbox.timeout", &o.Timeout, span, time.Duration.String)),
		ifSet(limit("opensandbox.lifetime", &o.Lifetime, span, time.Duration.String)),
		obeyedPath("virtual.python", &v.Python),
		obeyedPath("virtual.python_lib", &v.PythonLib),
		obeyedPath("virtual.packages", &v.Packages),
		onOff("virtual.reuse", &v.Reuse),
	}
	for i := range keys {
		keys[i] = userOnly(keys[i])
	}
	// No backend is narrower than another: one sends the workspace away, and one runs in this process.
	backend := key{"backend", func(c *Config, s setting, trusted bool) error {
		name, err := s.choice(BackendNames...)
		if err == nil && c.takes(s, trusted || name == c.Backends.Name) {
			c.Backends.Name = name
		}
		return err
	}, func(c *Config) []string { return []string{c.Backends.Name} }}
	return append(keys, backend, choice("virtual.preset", &v.Preset, "strict", "normal", "permissive"))
}

// ifSet is for a key whose default is the backend's own.
func ifSet(k key) key {
	show := k.show
	k.show = func(c *Config) []string {
		return slices.DeleteFunc(show(c), func(shown string) bool { return shown == "" || shown == "none" })
	}
	return k
}

func text(name string, field *string) key {
	return ifSet(key{name, func(c *Config, s setting, _ bool) error {
		if s.kind != unstable.String || strings.TrimSpace(s.text) == "" {
			return invalid(s.origin, "write it in quotes, or leave the key out", "%s is not text, or is empty", name)
		}
		*field = strings.TrimSpace(s.text)
		c.takes(s, true)
		return nil
	}, func(*Config) []string { return []string{*field} }})
}

// guardedPath is a key for a path that goes on one of the policy's lists as well.
func guardedPath(name string, field *string, guard func(c *Config, path string)) key {
	k := text(name, field)
	set := k.set
	k.set = func(c *Config, s setting, trusted bool) error {
		if err := cmp.Or(set(c, s, trusted), checkFullPath(s.value)); err != nil {
			return err
		}
		*field = paths.Expand(*field, account.Process().Home(), "/")
		guard(c, *field)
		return nil
	}
	return k
}

func secretFile(name string, field *string) key {
	return guardedPath(name, field, func(c *Config, path string) {
		c.Policy.Files.Seal = append(c.Policy.Files.Seal, path)
	})
}

func obeyedPath(name string, field *string) key {
	return guardedPath(name, field, func(c *Config, path string) {
		c.Policy.Files.Protect = append(c.Policy.Files.Protect, paths.QuoteGlob(path))
		c.origins[Rule{Key: "files.protect", Value: paths.QuoteGlob(path)}] = name
	})
}
