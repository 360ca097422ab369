package hook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// maxReport is more than any path that a shell can enter.
const maxReport = 16 << 10

// A DirTracker is a backend that learns in which folder shell text ends.
//
// Every backend has the output streams, so the shell reports on standard error,
// between NUL bytes. As this sits below the runner, neither the report nor the
// code that prints it is in the record, an elevation or a replay.
type DirTracker struct {
	backend cordon.Backend
	filter  reportFilter
}

// Wrap returns the backend to give the runner, for one command.
func (t *DirTracker) Wrap(backend cordon.Backend) cordon.Backend {
	t.backend = backend
	return t
}

// Unwrap makes the tracker a [cordon.Wrapper], so that the runner still finds the backend's lasting sandboxes.
func (t *DirTracker) Unwrap() cordon.Backend { return t.backend }

// Prepare takes a command from [cordon.Shell] whose output is streamed.
func (t *DirTracker) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	// The backend's own copy of the output would have the report in it.
	kept := capture.NewOutput(access.WithDefaults(policy.Limits))
	tag := rand.Text()
	t.filter.start = []byte("\x00" + tag)
	if capture.Merged(cmd) {
		t.filter.to = io.MultiWriter(kept.Kept[0], cmd.Stdout)
		cmd.Stdout = &t.filter
	} else {
		t.filter.to = io.MultiWriter(kept.Kept[1], cmd.Stderr)
		cmd.Stdout = io.MultiWriter(kept.Kept[0], cmd.Stdout)
	}
	cmd.Stderr = &t.filter
	last := len(cmd.Args) - 1
	cmd.Args = append(slices.Clone(cmd.Args[:last]), reporting(tag), cmd.Args[0], cmd.Args[last])
	prepared, err := t.backend.Prepare(ctx, cmd, policy)
	if err != nil {
		return nil, err
	}
	return tracked{prepared, &t.filter, kept}, nil
}

// reporting returns a script that runs the text in $1 and then prints its folder.
// The report has a descriptor of its own, since the text may redirect standard
// error. It is all one line, so that the shell's messages have the text's line numbers.
func reporting(tag string) string {
	return `exec 9>&2; eval "set --; $1" 9>&-; ` +
		`{ set -- "$?"; set +eux; cd -P .; printf '\000%s%s\000' ` + tag + ` "$PWD" >&9; exit "$1"; } 2>/dev/null`
}

// Next returns the folder for the agent's next command, given where this one
// started. What the command reported is believed only of a folder in the
// workspace. For any other, the answer is the workspace and reset is true.
func (t *DirTracker) Next(start, workspace string) (dir string, reset bool) {
	dir = cmp.Or(t.filter.report, start) // there is no report after `exit`
	if !paths.IsAbs(dir) {
		return workspace, true
	}
	dir = paths.Canonical(dir)
	if !paths.Within(dir, workspace) || !paths.IsDir(dir) {
		return workspace, true
	}
	return dir, false
}

type tracked struct {
	cordon.Prepared
	filter *reportFilter
	kept   *capture.Output
}

func (t tracked) Run(ctx context.Context) (*cordon.Result, error) {
	result, err := t.Prepared.Run(ctx)
	t.filter.flush()
	if result != nil {
		truncated := result.Truncated // a backend can also lose output
		t.kept.Fill(result)
		result.Truncated = result.Truncated || truncated
	}
	return result, err
}

// A reportFilter passes on all but the report, which is start, a path and a NUL.
type reportFilter struct {
	to     io.Writer
	start  []byte
	report string
	// held is output that may yet turn out to be the report.
	held []byte
}

func (f *reportFilter) Write(data []byte) (int, error) {
	var output []byte
	output, f.held = f.split(append(f.held, data...))
	if len(output) == 0 {
		return len(data), nil
	}
	_, err := f.to.Write(output)
	return len(data), err
}

// split takes a whole report out of data, or holds back what may be the beginning of one.
func (f *reportFilter) split(data []byte) (output, held []byte) {
	before, rest, started := bytes.Cut(data, f.start)
	if !started {
		nul := bytes.LastIndexByte(data, 0)
		if nul >= 0 && bytes.HasPrefix(f.start, data[nul:]) {
			return data[:nul], data[nul:]
		}
		return data, nil
	}
	path, after, ended := bytes.Cut(rest, []byte{0})
	switch {
	case ended:
		f.report = string(path)
		return slices.Concat(before, after), nil
	case len(path) > maxReport:
		return data, nil
	}
	return before, data[len(before):]
}

func (f *reportFilter) flush() {
	if len(f.held) > 0 {
		_, _ = f.to.Write(f.held) // the command has ended, so nobody is left to tell
	}
}
