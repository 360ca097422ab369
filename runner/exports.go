package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
)

// exportsVariable carries the shell text that sets [cordon.Command.Exports]. Other processes can read arguments.
const exportsVariable = "CORDON_EXPORTS"

// exportsStep has the command's shell set its Exports. They are never in the environment that the
// policy is compiled for, where a name such as GOCACHE would move a mount.
func (*Runner) exportsStep(j *job) step {
	if len(j.Exports) == 0 {
		return step{}
	}
	return step{
		check: func(context.Context) error {
			if j.Script != nil || len(j.Args) != 3 || j.Args[1] != "-c" {
				return cordon.GateArguments.Refuse("use Command.Env", "only shell text can have Exports")
			}
			return checkExports(j.Exports)
		},
		editQuestion: func(request *Request) {
			for _, entry := range j.Exports {
				name, _, set := strings.Cut(entry, "=")
				if !set {
					entry = "unset " + name
				} else if environ.SecretName(name) && !strings.HasSuffix(name, "()") {
					entry = name
				}
				request.Env = append(request.Env, entry)
			}
		},
		wrapBackend: func(inner cordon.Backend) cordon.Backend {
			return prepareFunc(func(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
				cmd.Exports = j.Exports
				cmd.Env = environ.Set(cmd.Env, exportsVariable, exportsText(j.Exports))
				// On the text's first line, so that the shell's messages keep their line numbers.
				start := `eval "$` + exportsVariable + `"; `
				if slices.Contains(j.Exports, "+extglob=on") && hasExtendedPattern(cmd.Args[2]) {
					start += "\n" // as the shell parses a whole line before it runs any of it
				}
				cmd.Args = slices.Concat(cmd.Args[:2], []string{start + cmd.Args[2]})
				return inner.Prepare(ctx, cmd, policy)
			})
		},
	}
}

func hasExtendedPattern(text string) bool {
	starts := []string{"?(", "*(", "+(", "@(", "!("}
	return slices.ContainsFunc(starts, func(start string) bool { return strings.Contains(text, start) })
}

func checkExports(exports []string) error {
	for _, entry := range exports {
		name, value, set := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "+") && value != "on" && value != "off" {
			return cordon.GateArguments.Refuse("use on or off", "%.80q cannot set a shell option", entry)
		}
		if !isExportsName(name, set) {
			return cordon.GateArguments.Refuse("use letters, digits and underscores", "%.80q cannot name a variable", name)
		}
	}
	return checkArguments([]string{exportsVariable + "=" + exportsText(exports)}, nil)
}

func isExportsName(name string, set bool) bool {
	if function, ok := strings.CutSuffix(name, "()"); ok {
		return set && environ.IsFunctionName(function)
	}
	if set && strings.IndexAny(name, "+-") == 0 {
		name = name[1:]
	}
	return environ.IsShellName(name)
}

func exportsText(exports []string) string {
	var text, options strings.Builder
	text.WriteString("unset " + exportsVariable)
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	// The option may have been turned off after such a function was defined.
	if slices.ContainsFunc(exports, isFunctionWithPattern) {
		text.WriteString(shopt("extglob", true))
		options.WriteString(shopt("extglob", false))
	}
	for _, entry := range exports {
		name, value, set := strings.Cut(entry, "=")
		switch {
		case !set:
			text.WriteString("; unset -v " + name)
		case strings.HasSuffix(name, "()"):
			// One that cannot be parsed is left out, and the rest are not.
			text.WriteString("; command eval " + quote(name+value) + " 2>/dev/null")
		case name[0] == '+':
			options.WriteString(shopt(name[1:], value == "on"))
		case name[0] == '-':
			text.WriteString("; " + name[1:] + "=" + quote(value))
		default:
			text.WriteString("; export " + name + "=" + quote(value))
		}
	}
	return text.String() + options.String()
}

func isFunctionWithPattern(entry string) bool {
	name, body, _ := strings.Cut(entry, "=")
	return strings.HasSuffix(name, "()") && hasExtendedPattern(body)
}

// shopt does nothing in a shell other than bash.
func shopt(option string, on bool) string {
	flag := "-u"
	if on {
		flag = "-s"
	}
	return "; command shopt " + flag + " " + option + " 2>/dev/null"
}
