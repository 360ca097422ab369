//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

//go:embed packages.toml
var listText string

// An ecosystem has the scripts that its packages share.
type ecosystem struct {
	Name, Setup, Fetch, Test string
	FirstList                []pkg `toml:"first_list"`
	SecondList               []pkg `toml:"second_list"`
}

type pkg struct {
	Name, Version, Needs, Args string

	ecosystem *ecosystem
	list      string
}

func (p pkg) String() string { return p.ecosystem.Name + "/" + p.Name }

// fileName has the version, so that a new pin does not inherit the old one's results.
func (p pkg) fileName() string {
	return strings.NewReplacer("/", "_", ":", "_").Replace(p.String() + "-" + p.Version)
}

// script gives text the package's fields as shell variables.
func (p pkg) script(text string) string {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	return fmt.Sprintf("NAME=%s VERSION=%s NEEDS=%s ARGS=%s\n%s",
		quote(p.Name), quote(p.Version), quote(p.Needs), quote(p.Args), text)
}

func parseList(text string) ([]pkg, error) {
	var list struct{ Ecosystem []*ecosystem }
	err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&list)
	if err != nil {
		return nil, fmt.Errorf("packages.toml: %w", err)
	}
	var all []pkg
	for _, e := range list.Ecosystem {
		all = append(all, e.members("first", e.FirstList)...)
		all = append(all, e.members("second", e.SecondList)...)
	}
	return all, nil
}

func (e *ecosystem) members(list string, packages []pkg) []pkg {
	for i := range packages {
		packages[i].ecosystem = e
		packages[i].list = list
	}
	return packages
}

// choose returns the packages that names select, each a list, an ecosystem or ECOSYSTEM/NAME. No names select all.
func choose(all []pkg, names []string) ([]pkg, error) {
	if len(names) == 0 {
		return all, nil
	}
	var chosen []pkg
	for _, name := range names {
		matches := slices.DeleteFunc(slices.Clone(all), func(p pkg) bool {
			return !slices.Contains([]string{p.list, p.ecosystem.Name, p.String()}, name)
		})
		if len(matches) == 0 {
			return nil, fmt.Errorf("packages.toml has no list, ecosystem or ECOSYSTEM/NAME called %q", name)
		}
		chosen = append(chosen, matches...)
	}
	return chosen, nil
}
