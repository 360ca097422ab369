package runner

import (
	"context"
	"io"
	"os"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
)

// checkInputAgain refuses to elevate without input a run that had some: `cat >file` would empty the file.
// The record cannot stand in, as it has only what the first run read before it was denied.
func (r *Runner) checkInputAgain(ctx context.Context, j *job) error {
	if mayHaveInput(j.planned(j.streams).Stdin) { // a script may bring its own
		return nil
	}
	first, err := r.trail().Run(ctx, j.elevates)
	if err != nil {
		return err
	}
	var was recipe
	_ = bytejson.Unmarshal(first.Recipe, &was) // it is gone once the run's output is
	if was.Input == "" && was.InputLost == "" {
		return nil
	}
	return cordon.GateArguments.Refuse("send the same input again; on the command line, pipe it to `cordon elevate --yes`",
		"run %s read its standard input, and this elevation has none", first.ID)
}

// mayHaveInput reads nothing. It is false for a terminal and for the null device.
func mayHaveInput(stdin io.Reader) bool {
	file, isFile := stdin.(*os.File)
	if !isFile {
		return stdin != nil
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice == 0
}
