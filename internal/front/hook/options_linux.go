package hook

import (
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
)

// A session keeps the shell options that a command has changed where it defined functions. They are set only for
// a command that mentions a function, so that dotglob does not reach a later `rm -r *`.

// extglobOn lasts for every command. It only gives a meaning to patterns that would be syntax errors.
const extglobOn = "+extglob=on"

// isOption reports whether an entry of [cordon.Command.Exports] is a shell option.
func isOption(entry string) bool { return strings.HasPrefix(entry, "+") }

func isFunction(entry string) bool {
	name, _ := functionOf(entry)
	return name != ""
}

// withOptionsFor leaves out the options that a text has no need of.
func withOptionsFor(text string, exports []string) []string {
	calls := slices.ContainsFunc(exports, func(entry string) bool {
		name, _ := functionOf(entry)
		return name != "" && mentionsAny(text, []string{name})
	})
	return slices.DeleteFunc(exports, func(entry string) bool {
		if !isOption(entry) || entry == extglobOn {
			return false
		}
		return !calls && !mentionsAny(text, []string{keyOf(entry)})
	})
}

// changedOptions returns the entries for what differs between two listings of `shopt -p`.
func changedOptions(atStart, atEnd string) (entries []string) {
	before := strings.Split(atStart, "\n")
	for line := range strings.SplitSeq(atEnd, "\n") {
		words := strings.Fields(line)
		// extdebug changes how every function returns, Cordon's too.
		if len(words) != 3 || slices.Contains(before, line) || words[2] == "extdebug" {
			continue
		}
		entry := "+" + words[2] + "=off"
		if words[1] == "-s" {
			entry = "+" + words[2] + "=on"
		}
		if environ.IsShellName(words[2]) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// followOptions comes after the functions. now has the options at the end of a shell that was given exports.
func (c *changes) followOptions(now, exports []string, hasFunctions bool) {
	defines := slices.ContainsFunc(c.made, isFunction)
	for _, entry := range exports {
		isNeeded := hasFunctions || entry == extglobOn
		if isOption(entry) && (!isNeeded || !slices.Contains(now, entry)) {
			c.dropped = append(c.dropped, entry)
		}
	}
	for _, entry := range now {
		if (defines || entry == extglobOn) && !slices.Contains(exports, entry) {
			c.made = append(c.made, entry)
		}
	}
}
