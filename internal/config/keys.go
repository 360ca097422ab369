package config

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/runner"
)

// A key is one thing that can be set.
type key struct {
	name string
	// set applies a value. From an untrusted file it applies only what narrows.
	set func(c *Config, s setting, trusted bool) error
	// show returns the value in force, or the items of a list.
	show func(c *Config) []string
}

func (c *Config) keys() []key {
	p, l := &c.Policy, &c.Policy.Limits
	bytes := func(least, most int64) func(value) (int64, error) {
		return func(v value) (int64, error) { return v.size(least, most) }
	}
	span := func(zeroToo bool) func(value) (time.Duration, error) {
		return func(v value) (time.Duration, error) { return v.duration(zeroToo) }
	}
	return append([]key{
		choice("mode", &p.Mode, cordon.ModeReadOnly, cordon.ModeWorkspaceWrite),
		choice("observe", &p.Observe, cordon.ObserveAll, cordon.ObserveWrites, cordon.ObserveOff),
		{"refuse_missing", setRefuseMissing, func(*Config) []string { return []string{strconv.FormatBool(p.RefuseMissing)} }},
		{PresetsKey, setPresets, func(c *Config) []string { return c.presets }},
		choice("files.read_scope", &p.Files.ReadScope, cordon.ReadListed, cordon.ReadAll),
		opening("files.write", &p.Files.Write, checkPath),
		opening("files.read", &p.Files.Read, checkPath),
		closing("files.hide", &p.Files.Hide, access.RevokeHidden),
		closing("files.mask", &p.Files.Mask, access.RevokeHidden),
		closing("files.protect", &p.Files.Protect, access.RevokeProtected),
		hostsKey(&p.Network),
		opening(requestsKey, &p.Network.Requests, checkRequest),
		opening("network.resolve", &p.Network.Resolve, checkPin),
		opening("network.sockets", &p.Network.Sockets, checkPath),
		{secretKey, setSecrets, showSecrets},
		opening("env.pass", &p.Env, checkName),
		limit("limits.timeout", &l.Timeout, span(true), time.Duration.String),
		limit("limits.grace", &l.Grace, span(false), time.Duration.String),
		limit("limits.memory", &l.Memory, bytes(1<<20, math.MaxInt64), textfmt.Size),
		limit("limits.max_procs", &l.MaxProcs, value.count, strconv.Itoa),
		keepsRecord(limit("limits.max_output", &l.MaxOutput, bytes(1, access.MaxOutput), textfmt.Size)),
		limit("limits.max_total_output", &l.MaxTotalOutput, bytes(0, math.MaxInt64), textfmt.Size),
		ceiling("ceiling.read", &p.Ceiling.Read, checkPath),
		ceiling("ceiling.write", &p.Ceiling.Write, checkPath),
		ceiling("ceiling.hosts", &p.Ceiling.Hosts, checkHostLimit),
		ceiling("ceiling.sockets", &p.Ceiling.Sockets, checkPath),
		ceiling("ceiling.env", &p.Ceiling.Env, checkName),
		{"denials.ignore", setNoise, showNoise},
		{
			"denials.ignore_defaults", setDefaultNoise,
			func(c *Config) []string { return []string{strconv.FormatBool(!c.noDefaultNoise)} },
		},
		c.unconfinedKey(),
		c.level(runner.ToolRunCommand), c.level(runner.ToolReadLog), c.level(runner.ToolRunScript),
		limit("approval.timeout", &c.ApprovalTimeout, span(false), time.Duration.String),
		limit("elevation.expires", &c.Expiry, span(false), time.Duration.String),
		limit("preview.max_size", &c.PreviewLimits.MaxSize, bytes(1<<10, 1<<60), textfmt.Size),
		userOnly(limit("preview.max_total", &c.PreviewLimits.MaxTotal, bytes(1<<10, 1<<60), textfmt.Size)),
		limit("preview.expires", &c.PreviewLimits.Lifetime, span(false), time.Duration.String),
		userOnly(limit("undo.max_size", &c.UndoLimits.MaxSize, bytes(1<<10, 1<<60), textfmt.Size)),
		userOnly(limit("undo.max_total", &c.UndoLimits.MaxTotal, bytes(1<<10, 1<<60), textfmt.Size)),
		userOnly(limit("undo.expires", &c.UndoLimits.Lifetime, span(false), time.Duration.String)),
		userOnly(limit("audit.output_per_stream", &c.OutputPerStream, bytes(0, access.MaxOutput), textfmt.Size)),
		userOnly(limit("audit.max_size", &c.AuditMaxSize, bytes(1<<20, math.MaxInt64), textfmt.Size)),
		userOnly(limit("audit.output_total", &c.OutputTotal, bytes(1<<10, math.MaxInt64), textfmt.Size)),
	}, slices.Concat(c.notifyKeys(), c.skillKeys(), c.backendKeys())...)
}

func setRefuseMissing(c *Config, s setting, trusted bool) error {
	text, err := s.choice("true", "false")
	if err != nil {
		return err
	}
	c.setSwitch(s, trusted, &c.Policy.RefuseMissing, text == "true", true)
	return nil
}

// setSwitch lets a file that is not trusted move a switch only to its narrower position.
func (c *Config) setSwitch(s setting, trusted bool, field *bool, position, narrower bool) {
	widens := position != narrower && *field == narrower
	taken := c.takes(s, trusted || !widens)
	if taken {
		*field = position
	}
}

func (c *Config) level(tool runner.Tool) key {
	level := cmp.Or(c.Levels[tool], runner.LevelSafe)
	k := choice("tools."+string(tool), &level, runner.LevelBlocked, runner.LevelAsk, runner.LevelSafe)
	set := k.set
	k.set = func(c *Config, s setting, trusted bool) error {
		err := set(c, s, trusted)
		c.Levels[tool] = level
		return err
	}
	return k
}

// choice is a key with a few values, listed from the narrowest.
func choice[T ~string](name string, field *T, options ...T) key {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = string(option)
	}
	return key{name, func(c *Config, s setting, trusted bool) error {
		text, err := s.choice(names...)
		if err == nil && c.takes(s, trusted || slices.Index(names, text) <= slices.Index(options, *field)) {
			*field = T(text)
		}
		return err
	}, func(*Config) []string { return []string{string(*field)} }}
}

// limit is a key whose lower values are narrower, and whose zero is no limit.
func limit[T ~int | ~int64](name string, field *T, parse func(value) (T, error), format func(T) string) key {
	return key{name, func(c *Config, s setting, trusted bool) error {
		n, err := parse(s.value)
		if err == nil && c.takes(s, trusted || access.WithinLimit(n, *field)) {
			*field = n
		}
		return err
	}, func(*Config) []string {
		if *field == 0 {
			return []string{"none"}
		}
		return []string{format(*field)}
	}}
}

// keepsRecord is for a size whose low values would empty the audit trail's output.
func keepsRecord(k key) key {
	set := k.set
	k.set = func(c *Config, s setting, trusted bool) error {
		if size, err := s.size(1, math.MaxInt64); err == nil && !trusted && size < 1<<10 {
			c.takes(s, false)
			return nil
		}
		return set(c, s, trusted)
	}
	return k
}

// userOnly is for what holds across workspaces, and so is not one workspace's to set.
func userOnly(k key) key {
	set := k.set
	k.set = func(c *Config, s setting, trusted bool) error {
		if c.reading == roleWorkspace {
			return invalid(s.origin, "move it to "+UserFile(), "%s holds for all workspaces", s.key)
		}
		return set(c, s, trusted)
	}
	return k
}

// opening is a list to which each layer adds access.
func opening(name string, field *[]string, check func(value) error) key {
	return key{name, func(c *Config, s setting, trusted bool) error {
		items, err := s.strings(check)
		for _, item := range items {
			if c.takesItem(name, item, trusted) {
				*field = append(*field, item.text)
			}
		}
		return err
	}, func(*Config) []string { return *field }}
}

// closing is a list to which each layer adds restrictions. One takes back what
// an earlier layer opened at or below it.
func closing(name string, field *[]string, revoke func(*cordon.Policy, string) []string) key {
	return key{name, func(c *Config, s setting, _ bool) error {
		items, err := s.strings(checkPattern)
		for _, item := range items {
			c.takesItem(name, item, true)
			*field = append(*field, item.text)
			revoke(&c.Policy, item.text)
		}
		return err
	}, func(*Config) []string { return *field }}
}

// ceiling is a list that a layer replaces. An untrusted one keeps what both allow.
func ceiling(name string, field *[]string, check func(value) error) key {
	return key{name, func(c *Config, s setting, trusted bool) error {
		items, err := s.strings(check)
		if err != nil {
			return err
		}
		var next []string
		for _, item := range items {
			if c.takesItem(name, item, trusted || c.underCeiling(name, item.text, *field)) {
				next = append(next, item.text)
				continue
			}
			for _, old := range *field {
				if c.covers(name, item.text, old) {
					next = append(next, old)
				}
			}
		}
		*field, c.CeilingSet = next, true
		c.takes(s, true)
		return nil
	}, func(*Config) []string { return *field }}
}

// covers reports whether one item of a ceiling allows all that another does.
func (c *Config) covers(name, wide, narrow string) bool {
	if name == "ceiling.env" {
		return environ.Covers(wide, narrow)
	}
	if name == "ceiling.hosts" {
		return admits([]string{wide}, narrow)
	}
	return paths.Within(c.resolve(narrow), c.resolve(wide))
}

// underCeiling is false for a path to write in a hidden place, although "/"
// covers it: naming it is what would let an approval open it.
func (c *Config) underCeiling(name, item string, current []string) bool {
	if name == "ceiling.env" {
		return slices.ContainsFunc(current, func(limit string) bool { return environ.Covers(limit, item) })
	}
	if slices.Contains(current, item) || name == "ceiling.hosts" {
		return slices.Contains(current, item) || admits(current, item)
	}
	path := c.resolve(item)
	if !slices.ContainsFunc(current, func(limit string) bool { return paths.Within(path, c.resolve(limit)) }) {
		return false
	}
	if c.rules == nil {
		c.rules, _ = access.Compile(c.Policy, nil)
	}
	return !strings.HasSuffix(name, "write") || c.rules != nil && !c.rules.At(path).InHiddenPlace()
}

func admits(ceiling []string, host string) bool {
	list, _ := hosts.Parse(ceiling...) // checked when it was set
	return list.Admits(host)
}
