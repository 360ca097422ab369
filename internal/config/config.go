// Package config builds the policy in force from the defaults, the TOML files
// and the command line, and remembers where each rule came from.
package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/runner"
)

// Config is the outcome of all the layers.
type Config struct {
	Policy cordon.Policy
	// CeilingSet says that a file sets some of the ceiling.
	CeilingSet bool
	// These are as in [runner.Runner].
	Expiry          time.Duration
	ApprovalTimeout time.Duration
	Levels          map[runner.Tool]runner.Level
	Scripts         runner.Scripts
	PreviewLimits   runner.PreviewLimits
	UndoLimits      runner.UndoLimits
	Backends        Backends
	// Notify is the command that tells of a waiting request. Nil is the desktop's, and empty is none.
	Notify []string
	// Popup says that tmux asks about one.
	Popup bool
	// SkillDirs are further folders with skills.
	SkillDirs []string
	// OutputPerStream and OutputTotal bound the output that is stored.
	OutputPerStream, OutputTotal int64
	// AuditMaxSize bounds the audit trail's events, unless it is zero.
	AuditMaxSize int64

	Files []File
	// Ignored lists what the workspace's file asks for and would need trust to get.
	Ignored []Rule

	origins        map[Rule]string
	reading        string // the role of the file that is being applied
	rules          *access.Rules
	resolved       map[string]string
	presets        []string
	noise          []cordon.Noise
	noDefaultNoise bool
	ownAllow       bool
}

// A Rule is one value of a key.
type Rule struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Origin is FILE:LINE, a flag or "default".
	Origin string `json:"origin"`
}

// A Flag is a key that is set on the command line.
type Flag struct {
	// Name is the flag as it is typed, and Key the one that it sets.
	Name, Key string
	Values    []string
	List      bool
}

func newConfig(workspace string) *Config {
	c := &Config{
		Policy:          cordon.DefaultPolicy(workspace),
		Expiry:          time.Hour,
		OutputPerStream: 64 << 10,
		OutputTotal:     256 << 20,
		ApprovalTimeout: 5 * time.Minute,
		Popup:           true,
		Levels:          map[runner.Tool]runner.Level{},
		Scripts:         runner.DefaultScripts(),
		PreviewLimits:   runner.DefaultPreviewLimits(),
		UndoLimits:      runner.DefaultUndoLimits(),
		Files:           []File{},
		Ignored:         []Rule{},
		origins:         map[Rule]string{},
		resolved:        map[string]string{},
	}
	c.Backends.Name, c.Backends.Virtual.Preset = BackendNames[0], "normal"
	// Empty and not nil, so that JSON shows lists.
	c.Policy.Files.Write, c.Policy.Files.Read = []string{}, []string{}
	c.Policy.Network = cordon.Network{Hosts: []string{}, Resolve: []string{}, Sockets: []string{}}
	return c
}

// Rules lists every value in force.
func (c *Config) Rules() (rules []Rule) {
	for _, k := range c.keys() {
		for _, shown := range k.show(c) {
			origin := cmp.Or(c.origins[Rule{Key: k.name, Value: shown}], c.origins[Rule{Key: k.name}], "default")
			rules = append(rules, Rule{Key: k.name, Value: shown, Origin: origin})
		}
	}
	return rules
}

// Unset reports whether no file or flag has set a key that is not a list, or a ceiling.
func (c *Config) Unset(key string) bool { return c.origins[Rule{Key: key}] == "" }

// Added returns the items of a list that a file or a flag has named.
func (c *Config) Added(key string) (items []string) {
	for rule := range c.origins {
		if rule.Key == key && rule.Value != "" {
			items = append(items, rule.Value)
		}
	}
	slices.Sort(items)
	return items
}

// takes notes the origin of a value that may be applied, or else that it was ignored.
func (c *Config) takes(s setting, may bool) bool {
	if may {
		c.origins[Rule{Key: s.key}] = s.origin
	} else {
		c.Ignored = append(c.Ignored, Rule{Key: s.key, Value: s.text, Origin: s.origin})
	}
	return may
}

func (c *Config) takesItem(key string, item value, may bool) bool {
	if !may {
		return c.takes(setting{key, item}, false)
	}
	c.origins[Rule{Key: key, Value: item.text}] = item.origin
	return true
}

func (c *Config) resolve(path string) string {
	if c.resolved[path] == "" {
		c.resolved[path] = paths.Canonical(paths.Expand(path, account.Process().Home(), c.Policy.Workspace))
	}
	return c.resolved[path]
}

// apply takes one layer's settings.
func (c *Config) apply(settings []setting, trusted bool) error {
	keys := c.keys()
	var names []string
	for _, k := range keys {
		names = append(names, k.name)
	}
	// Restrictions first, so that they take back only what earlier layers opened.
	rank := func(s setting) int {
		if s.key == "files.hide" || s.key == "files.mask" || s.key == "files.protect" {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(settings, func(a, b setting) int { return rank(a) - rank(b) })
	seen := map[string]string{}
	for _, s := range settings {
		i := slices.Index(names, s.key)
		if strings.HasPrefix(s.key, interpretersKey+".") {
			i = slices.Index(names, interpretersKey)
		}
		isBelow := func(name string) bool { return strings.HasPrefix(name, s.key+".") }
		switch {
		case s.kind == unstable.Table && (s.key == interpretersKey || slices.ContainsFunc(names, isBelow)):
			continue
		case i < 0:
			return unknownKey(s, names)
		case seen[s.key] != "" && s.kind != unstable.ArrayTable:
			return invalid(s.origin, "keep one of the two", "%s is also set at %s", s.key, seen[s.key])
		}
		seen[s.key] = s.origin
		if err := keys[i].set(c, s, trusted); err != nil {
			return err
		}
	}
	return nil
}

func unknownKey(s setting, names []string) error {
	var tables, misplaced []string
	last := s.key[strings.LastIndexByte(s.key, '.')+1:]
	for _, name := range names {
		table, own, nested := strings.Cut(name, ".")
		if nested {
			tables = append(tables, table)
		}
		if name == last || own == last {
			misplaced = append(misplaced, name)
		}
	}
	tables = slices.Compact(tables)
	if s.kind == unstable.Table || s.kind == unstable.ArrayTable {
		hint := "the tables are " + strings.Join(tables, ", ")
		if near := closest(s.key, tables); near != "" {
			hint = "did you mean [" + near + "]?"
		}
		return invalid(s.origin, hint, "unknown table %.80q", s.key)
	}
	hint := "the keys are " + strings.Join(names, ", ")
	if near := cmp.Or(append(misplaced, closest(s.key, names))...); near != "" {
		hint = fmt.Sprintf("did you mean %q?", near)
		if table, own, nested := strings.Cut(near, "."); nested {
			hint = fmt.Sprintf("did you mean %q under [%s]?", own, table)
		} else if len(misplaced) > 0 {
			hint = near + " goes above the first [table]"
		}
	}
	return invalid(s.origin, hint, "unknown key %.80q", s.key)
}

func (c *Config) applyFlags(flags []Flag) error {
	var settings []setting
	for _, flag := range flags {
		v := value{kind: unstable.String, text: flag.Values[0], origin: flag.Name}
		if flag.List {
			v.kind = unstable.Array
			for _, text := range flag.Values {
				v.items = append(v.items, value{kind: unstable.String, text: text, origin: flag.Name})
			}
		}
		settings = append(settings, setting{flag.Key, v})
	}
	return c.apply(settings, true)
}
