package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// interpretersKey is a table with a key for each suffix.
const interpretersKey = "skills.interpreters"

func (c *Config) skillKeys() []key {
	s := &c.Scripts
	return []key{
		onOff("skills.enabled", &s.Enabled), onOff("skills.stored", &s.Stored),
		userOnly(opening("skills.paths", &c.SkillDirs, checkFullPath)),
		userOnly(key{interpretersKey, setInterpreter, showInterpreters}),
		userOnly(key{"skills.allow", setAllow, func(*Config) []string { return s.Allow }}),
		userOnly(variables("skills.env", &s.Env)),
		userOnly(limit("skills.max_runs", &s.PerTenant, value.count, strconv.Itoa)),
		userOnly(limit("skills.max_runs_total", &s.Total, value.count, strconv.Itoa)),
	}
}

// onOff is a switch whose off is the narrower.
func onOff(name string, field *bool) key {
	return key{name, func(c *Config, s setting, trusted bool) error {
		text, err := s.choice("true", "false")
		if err != nil {
			return err
		}
		c.setSwitch(s, trusted, field, text == "true", false)
		return nil
	}, func(*Config) []string { return []string{strconv.FormatBool(*field)} }}
}

func checkFullPath(v value) error {
	if err := checkPath(v); err != nil || filepath.IsAbs(v.text) || v.text[0] == '~' {
		return err
	}
	return invalid(v.origin, "write an absolute path, or one that starts with ~/",
		"%.200q would be another folder in each workspace", v.text)
}

// setInterpreter also allows the program, unless the user has a list of their own.
func setInterpreter(c *Config, s setting, _ bool) error {
	const hint = `under [skills.interpreters], write rb = "ruby" or ts = ["deno", "run"]`
	suffix := strings.TrimLeft(strings.TrimPrefix(s.key, interpretersKey), ".")
	if s.kind == unstable.String {
		s.kind, s.items = unstable.Array, []value{s.value}
	}
	items, err := s.strings(func(value) error { return nil })
	switch {
	case suffix == "" || strings.ContainsAny(suffix, "./ "):
		return invalid(s.origin, hint, "%.80q is not a suffix", suffix)
	case err != nil || len(items) == 0 || items[0].text == "":
		return invalid(s.origin, hint, "the value is not a program, or a list of a program and its options")
	case !isNameOrFullPath(items[0].text):
		return invalid(s.origin, hint, "%.200q is neither a program's name nor its full path", items[0].text)
	}
	var command []string
	for _, item := range items {
		command = append(command, item.text)
	}
	c.Scripts.Interpreters["."+suffix] = command
	c.origins[Rule{Key: interpretersKey, Value: showInterpreter("."+suffix, command)}] = s.origin
	if allowed := paths.QuoteGlob(command[0]); !c.ownAllow && !slices.Contains(c.Scripts.Allow, allowed) {
		c.Scripts.Allow = append(c.Scripts.Allow, allowed)
		c.origins[Rule{Key: "skills.allow", Value: allowed}] = s.origin
	}
	return nil
}

func isNameOrFullPath(program string) bool {
	return strings.HasPrefix(program, "/") || strings.HasPrefix(program, "~/") || !strings.ContainsAny(program, "/ ")
}

func showInterpreter(suffix string, command []string) string {
	return suffix + "=" + textfmt.Words(command)
}

func showInterpreters(c *Config) (shown []string) {
	for _, suffix := range slices.Sorted(maps.Keys(c.Scripts.Interpreters)) {
		shown = append(shown, showInterpreter(suffix, c.Scripts.Interpreters[suffix]))
	}
	return shown
}

func setAllow(c *Config, s setting, _ bool) error {
	items, err := s.strings(checkPattern)
	c.Scripts.Allow, c.ownAllow = nil, true
	for _, item := range items {
		c.takesItem(s.key, item, true)
		c.Scripts.Allow = append(c.Scripts.Allow, item.text)
	}
	return err
}

// variables is a list of NAME or NAME=VALUE. It does not show the values, which may be secrets.
func variables(name string, field *[]string) key {
	return key{name, func(c *Config, s setting, _ bool) error {
		items, err := s.strings(func(item value) error {
			item.text, _, _ = strings.Cut(item.text, "=")
			return checkName(item)
		})
		for _, item := range items {
			*field = append(*field, item.text)
			item.text, _, _ = strings.Cut(item.text, "=")
			c.takesItem(s.key, item, true)
		}
		return err
	}, func(*Config) (names []string) {
		for _, entry := range *field {
			name, _, _ := strings.Cut(entry, "=")
			names = append(names, name)
		}
		return names
	}}
}
