package vshell

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/ewhauser/gbash/commands"
)

// starter is there because gbash takes only shell text from outside, and a list of arguments only from a command.
const starter = ".cordon"

func startOnce(call Call) commands.Command {
	var started atomic.Bool
	return commands.DefineCommand(starter, func(ctx context.Context, inv *commands.Invocation) error {
		if started.Swap(true) {
			return &commands.ExitError{Code: 126}
		}
		// gbash would not name the program as it was given.
		if program := call.Args[0]; strings.Contains(program, "/") {
			if info, err := inv.FS.Stat(ctx, program); errors.Is(err, fs.ErrNotExist) {
				return commands.Exitf(inv, 127, "%s: No such file or directory", program)
			} else if err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
				return commands.Exitf(inv, 126, "%s: Permission denied", program)
			}
		}
		env := map[string]string{}
		for _, entry := range call.Env {
			name, value, _ := strings.Cut(entry, "=")
			env[name] = value
		}
		result, err := inv.Exec(ctx, &commands.ExecutionRequest{
			Command:    call.Args,
			Env:        env,
			ReplaceEnv: true,
			Stdin:      inv.Stdin,
		})
		if err != nil || result.ExitCode == 0 {
			return err
		}
		return &commands.ExitError{Code: result.ExitCode}
	})
}
