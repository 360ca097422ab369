//go:build unix

package seatbelt

import (
	"fmt"
	"strconv"
	"strings"
)

// A Profile is what sandbox-exec enforces.
type Profile struct {
	// Text has one rule a line. It holds no path, so no name needs quoting or can add a rule.
	Text string
	// Params has each path as NAME=VALUE.
	Params []string
}

// Args returns the arguments with which sandbox-exec runs a program under the profile.
func (p Profile) Args(program ...string) []string {
	args := []string{"-p", p.Text}
	for _, param := range p.Params {
		args = append(args, "-D"+param)
	}
	return append(append(args, "--"), program...)
}

type writer struct {
	tag    string
	text   strings.Builder
	params []string
	names  map[string]string
}

func newWriter(tag string) *writer {
	w := &writer{tag: tag, names: map[string]string{}}
	w.text.WriteString("(version 1)\n")
	return w
}

func (w *writer) profile() Profile { return Profile{Text: w.text.String(), Params: w.params} }

func (w *writer) allow(ops string, filters ...string) {
	w.text.WriteString(form("allow "+ops, filters...) + "\n")
}

func (w *writer) deny(ops string, filters ...string) {
	w.text.WriteString(form("deny "+ops, append(filters, `(with message "`+w.tag+`")`)...) + "\n")
}

func form(head string, parts ...string) string {
	return "(" + strings.Join(append([]string{head}, parts...), " ") + ")"
}

// match returns a filter, such as literal or subpath, on a parameter with this value.
func (w *writer) match(kind, value string) string {
	if w.names[value] == "" {
		w.names[value] = "P" + strconv.Itoa(len(w.params))
		w.params = append(w.params, w.names[value]+"="+value)
	}
	return fmt.Sprintf("(%s (param %q))", kind, w.names[value])
}

func (w *writer) literals(list ...string) (filters []string) {
	for _, path := range list {
		filters = append(filters, w.match("literal", path))
	}
	return filters
}

// except narrows a filter. Each hole is also a literal, as a subpath alone has let its own name be created.
func (w *writer) except(filter string, holes []string) string {
	if len(holes) == 0 {
		return filter
	}
	all := []string{filter}
	for _, hole := range holes {
		all = append(all, form("require-not", w.match("literal", hole)), form("require-not", w.match("subpath", hole)))
	}
	return form("require-all", all...)
}

// tree matches a path and all below it, less the holes.
func (w *writer) tree(path string, holes []string) string {
	return w.except(form("require-any", w.match("literal", path), w.match("subpath", path)), holes)
}

func named(kind string, names ...string) (filters []string) {
	for _, name := range names {
		filters = append(filters, fmt.Sprintf("(%s %q)", kind, name))
	}
	return filters
}
