package binaries

import (
	"os"
	"os/signal"
)

// replace runs the program and exits as it does, since Windows cannot replace a process.
func replace(path string, args []string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the console tells the program too
	process, err := os.StartProcess(path, args, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return err
	}
	state, err := process.Wait()
	if err == nil {
		os.Exit(state.ExitCode())
	}
	return err
}
