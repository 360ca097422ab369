package hook

import (
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// A session keeps its shell's functions, and those variables without export that a function mentions, as
// `deactivate` does _OLD_VIRTUAL_PATH. Both are only ever text here. The shell inside the boundary evaluates them.

// isShellOnly reports whether an entry of [cordon.Command.Exports] is of those two kinds.
func isShellOnly(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasPrefix(name, "-") || strings.HasSuffix(name, "()")
}

// functionOf returns the name and the body of an entry, or two empty strings if it is no function.
func functionOf(entry string) (name, body string) {
	key, body, _ := strings.Cut(entry, "=")
	if name, ok := strings.CutSuffix(key, "()"); ok {
		return name, body
	}
	return "", ""
}

// WithoutShadowing leaves out the functions that have a program's name, and returns those names.
// A person who approves `git push` means the program.
func WithoutShadowing(exports []string) (kept, shadowing []string) {
	for _, entry := range exports {
		name, _ := functionOf(entry)
		if name != "" && isProgram(name) {
			shadowing = append(shadowing, name)
		} else {
			kept = append(kept, entry)
		}
	}
	return kept, shadowing
}

func isProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// withoutFunctions removes those that goes is true of, and then their callers, which would run only in part.
func withoutFunctions(entries []string, goes func(name, body string) bool) (kept, gone []string) {
	kept = slices.Clone(entries)
	for more := true; more; {
		before := len(gone)
		kept = slices.DeleteFunc(kept, func(entry string) bool {
			name, body := functionOf(entry)
			if name == "" || !goes(name, body) && !mentionsAny(body, gone) {
				return false
			}
			gone = append(gone, name)
			return true
		})
		more = len(gone) > before
	}
	return kept, gone
}

// mentionsAny reports whether a text has one of the names, and not as part of a longer one.
func mentionsAny(text string, names []string) bool {
	if len(names) == 0 {
		return false
	}
	words := func(text string) string {
		return " " + strings.Join(strings.FieldsFunc(text, isOutsideName), " ") + " "
	}
	all := words(text)
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(all, words(name)) })
}

// forget keeps some of the functions that a command has defined from lasting, and says why.
func (c *changes) forget(why string, goes func(name, body string) bool) {
	c.made = c.without(c.made, why, goes)
}

// without is [withoutFunctions] that adds a hint.
func (c *changes) without(entries []string, why string, goes func(name, body string) bool) []string {
	kept, gone := withoutFunctions(entries, goes)
	if len(gone) > 0 {
		c.hints = append(c.hints, "these functions do not last to the next command, "+why+": "+textfmt.Some(gone, 3))
	}
	return kept
}

// lostIn returns the variables of the last `declare -p` that cannot last, and that a new shell does not have.
func lostIn(atStart, variables string) (lost []string) {
	own := parseDeclared(atStart)
	for _, variable := range parseDeclared(variables) {
		if variable.isLost() && !slices.ContainsFunc(own, func(d declared) bool { return d.name == variable.name }) {
			lost = append(lost, variable.name)
		}
	}
	return lost
}

// mentionsShellOnly reports whether a text has the name of any such entry.
func mentionsShellOnly(text string, exports []string) bool {
	return slices.ContainsFunc(exports, func(entry string) bool {
		return isShellOnly(entry) && strings.Contains(text, strings.TrimSuffix(keyOf(entry), "()"))
	})
}

// shellOnlyIn returns the entries for a shell's listings: `declare -p` at its start,
// and `declare -F`, `declare -f` and `declare -p` at its end.
func shellOnlyIn(atStart, names, definitions, variables string) (entries []string) {
	functions := parseFunctions(names, definitions)
	if len(functions) == 0 {
		return nil
	}
	mentioned := map[string]bool{}
	for _, body := range functions {
		for word := range strings.FieldsFuncSeq(body, isOutsideName) {
			mentioned[word] = true
		}
	}
	if !mentioned[startFunction] {
		delete(functions, startFunction)
	}
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		entries = append(entries, name+"()="+functions[name])
	}
	// What a new shell has by itself, such as IFS, starts anew.
	for _, variable := range parseDeclared(atStart) {
		delete(mentioned, variable.name)
	}
	for _, variable := range parseDeclared(variables) {
		if variable.isPlain() && mentioned[variable.name] && lasts(variable.name) {
			entries = append(entries, "-"+variable.name+"="+variable.value)
		}
	}
	return entries
}

func isOutsideName(r rune) bool { return !environ.IsShellName("_" + string(r)) }

// parseFunctions returns the bodies of those that last. Both listings have the functions in the same order.
func parseFunctions(names, definitions string) map[string]string {
	functions := map[string]string{}
	rest := "\n" + definitions
	for _, line := range slices.Backward(slices.Collect(strings.Lines(names))) {
		name := strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:])
		header := "\n" + name + " () \n"
		at := strings.LastIndex(rest, header)
		if at < 0 {
			continue
		}
		// A line with its attributes may follow the body.
		body := strings.TrimSuffix(strings.TrimSpace(rest[at+len(header):]), "\n"+strings.TrimSpace(line))
		rest = rest[:at]
		if functionLasts(name) {
			functions[name] = body
		}
	}
	return functions
}

// functionLasts is false for the builtins that Cordon's own text needs. No later command could take one back.
func functionLasts(name string) bool {
	needed := []string{
		endFunction, "builtin", "cd", "command", "declare", "eval", "exec", "exit", "export", "printf", "return", "set", "unset",
	}
	return environ.IsFunctionName(name) && !slices.Contains(needed, name)
}
