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
				cmd.Args = slices.Concat(cmd.Args[:2], []string{`eval "$` + exportsVariable + `"; ` + cmd.Args[2]})
				return inner.Prepare(ctx, cmd, policy)
			})
		},
	}
}

func checkExports(exports []string) error {
	for _, entry := range exports {
		if name, _, set := strings.Cut(entry, "="); !isExportsName(name, set) {
			return cordon.GateArguments.Refuse("use letters, digits and underscores", "%.80q cannot name a variable", name)
		}
	}
	return checkArguments([]string{exportsVariable + "=" + exportsText(exports)}, nil)
}

func isExportsName(name string, set bool) bool {
	if function, ok := strings.CutSuffix(name, "()"); ok {
		return set && environ.IsFunctionName(function)
	}
	if set {
		name = strings.TrimPrefix(name, "-")
	}
	return environ.IsShellName(name)
}

func exportsText(exports []string) string {
	var text strings.Builder
	text.WriteString("unset " + exportsVariable)
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	for _, entry := range exports {
		name, value, set := strings.Cut(entry, "=")
		switch {
		case !set:
			text.WriteString("; unset -v " + name)
		case strings.HasSuffix(name, "()"):
			// One that needs a shell option to be parsed is left out, and the rest are not.
			text.WriteString("; command eval " + quote(name+value) + " 2>/dev/null")
		case name[0] == '-':
			text.WriteString("; " + name[1:] + "=" + quote(value))
		default:
			text.WriteString("; export " + name + "=" + quote(value))
		}
	}
	return text.String()
}
