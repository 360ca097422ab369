package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Tail asks for the end of a run's stored output, or of a file in its folder.
type Tail struct {
	// Run is a result's ID, or a start of it.
	Run string
	// File starts at the run's workspace or scratch folder, and cannot lead out of it.
	File string
	// Stream, with no File, is "stdout" or "stderr". Empty is one after the other.
	Stream string
	// MaxBytes is at most 16 MiB. Zero means 4 KiB.
	MaxBytes int64
	// Hide adds to what the run's own policy hid.
	Hide []string
}

const maxTail = 16 << 20

// Tail is the tool [ToolReadLog].
func (r *Runner) Tail(ctx context.Context, t Tail) (cordon.Log, error) {
	if err := r.usable(); err != nil {
		return cordon.Log{}, err
	}
	run, err := r.recorded(ctx, t.Run, cordon.GateArguments)
	if err != nil {
		return cordon.Log{}, err
	}
	j := &job{redactor: redact.New(nil)}
	if refusal := r.enabled(ToolReadLog); refusal != nil {
		// The refusal stands whether or not it can be recorded.
		_ = r.trail().Answer(ctx, run.ID, trail.Approval{Kind: string(KindCall), Tool: string(ToolReadLog), Refusal: refusal})
		return cordon.Log{}, refusal
	}
	t.MaxBytes = cmp.Or(t.MaxBytes, 4<<10)
	switch {
	case t.MaxBytes < 0 || t.MaxBytes > maxTail:
		return cordon.Log{}, cordon.GateArguments.Refuse("ask for 1 byte to 16MiB",
			"a tail cannot be %d bytes long", t.MaxBytes)
	case t.Stream != "" && t.File != "":
		return cordon.Log{}, cordon.GateArguments.Refuse("name one of the two", "a stream and a file cannot both be read")
	case t.Stream != "" && t.Stream != "stdout" && t.Stream != "stderr":
		return cordon.Log{}, cordon.GateArguments.Refuse("name stdout or stderr", "%.80q is not a stream to read", t.Stream)
	case run.Policy == nil:
		return cordon.Log{}, cordon.GateArguments.Refuse("`cordon show "+run.ID+"` says why", "run %s never started", run.ID)
	}
	run.Policy.Host = r.Host
	request := Request{
		Tool:      ToolReadLog,
		Run:       run.ID,
		Args:      run.Args,
		Dir:       run.Dir,
		Workspace: run.Workspace,
		File:      t.File,
	}
	if err := r.approveCall(ctx, j, request); err != nil {
		return cordon.Log{}, plainRefusal(err)
	}
	if t.File != "" && run.Previewed && !applied(run) {
		return cordon.Log{}, cordon.GateArguments.Refuse("`cordon diff "+run.ID+"` shows them",
			"run %s was a preview, so its files are not in the workspace", run.ID)
	}
	if t.File != "" {
		return tailFile(run, t)
	}
	switch {
	case run.ExitCode == nil:
		return cordon.Log{}, cordon.GateArguments.Refuse(
			"output is stored when a run ends; a file in its folder can be read at any time",
			"run %s has no output, as it is %s", run.ID, run.Status)
	case run.OutputDropped:
		return cordon.Log{}, cordon.GateArguments.Refuse("raise output_total under [audit] to keep more",
			"the output of run %s is no longer stored", run.ID)
	}
	text := run.Stdout + run.Stderr
	switch t.Stream {
	case "stdout":
		text = run.Stdout
	case "stderr":
		text = run.Stderr
	}
	if run.Truncated {
		text = capture.AfterCut(text)
	}
	return cordon.Log{Size: int64(len(text)), Tail: capture.FileEnd(text, t.MaxBytes)}, nil
}

func tailFile(run trail.Run, t Tail) (cordon.Log, error) {
	const hint = "name a file in the run's folder, by a path that starts there"
	policy := *run.Policy
	policy.Files.Hide = slices.Concat(policy.Files.Hide, t.Hide)
	if run.Scratch != "" {
		policy = access.Move(policy, run.Scratch)
	}
	folder, path := policy.Workspace, t.File
	if !paths.IsAbs(path) {
		path = folder + "/" + path
	}
	path = paths.Canonical(path)
	if strings.ContainsRune(path, 0) || !paths.Within(path, folder) {
		return cordon.Log{}, cordon.GatePolicy.Refuse(hint, "%.300q leads out of %s", t.File, folder)
	}
	name := cmp.Or(strings.TrimPrefix(path[len(folder):], "/"), ".")
	if run.Scratch != "" && paths.Absent(folder) {
		if i := slices.IndexFunc(run.Logs, func(log cordon.Log) bool { return log.Path == name }); i >= 0 {
			run.Logs[i].Tail = capture.FileEnd(run.Logs[i].Tail, t.MaxBytes)
			return run.Logs[i], nil
		}
		return cordon.Log{}, cordon.GateArguments.Refuse("--keep keeps a scratch folder until `cordon clean --all`",
			"the folder of run %s was removed, and %.300q was not among its logs", run.ID, name)
	}
	rules, err := access.Compile(policy, nil)
	if err != nil {
		return cordon.Log{}, err
	}
	if at := rules.At(path); !at.ShowsHost() || at.InHiddenPlace() {
		return cordon.Log{}, cordon.GatePolicy.Refuse(hint, "%s is hidden", path)
	}
	log, err := capture.TailFile(folder, name, t.MaxBytes)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s: %w", failure.Path, failure.Err)
	}
	if err != nil {
		return cordon.Log{}, cordon.GateArguments.Refuse(hint, "%v", err)
	}
	return log, nil
}
