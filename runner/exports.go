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
				} else if environ.SecretName(name) {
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
		if name, _, _ := strings.Cut(entry, "="); !environ.IsShellName(name) {
			return cordon.GateArguments.Refuse("use letters, digits and underscores", "%.80q cannot name a variable", name)
		}
	}
	return checkArguments([]string{exportsVariable + "=" + exportsText(exports)}, nil)
}

func exportsText(exports []string) string {
	var text strings.Builder
	text.WriteString("unset " + exportsVariable)
	for _, entry := range exports {
		if name, value, set := strings.Cut(entry, "="); set {
			text.WriteString("; export " + name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'")
		} else {
			text.WriteString("; unset -v " + name)
		}
	}
	return text.String()
}
