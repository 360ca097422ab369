package hook

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
)

// A session keeps its shell's functions, and those variables without export that a function mentions, as
// `deactivate` does _OLD_VIRTUAL_PATH. Both are only ever text here. The shell inside the boundary evaluates them.

// isShellOnly reports whether an entry of [cordon.Command.Exports] is of those two kinds.
func isShellOnly(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasPrefix(name, "-") || strings.HasSuffix(name, "()")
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
