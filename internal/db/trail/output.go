package trail

import (
	"fmt"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
)

// An output is the bulky part of a run, which is kept only for the newest.
type output struct{ stdout, stderr, recipe string }

func (o output) size() int64 { return int64(len(o.stdout) + len(o.stderr) + len(o.recipe)) }

func (o output) digest() string {
	return digest(fmt.Appendf(nil, "%d\n%d\n%s%s%s", len(o.stdout), len(o.stderr), o.stdout, o.stderr, o.recipe))
}

// KeepsOutput is false if nothing that a command reads or prints is to be stored.
func (t *Trail) KeepsOutput() bool { return t.options.OutputPerStream > 0 }

// clip returns the part of a result's output that is kept.
func (t *Trail) clip(result *cordon.Result) (out output) {
	limit := int(max(min(t.options.OutputPerStream, t.options.OutputTotal/2), 0))
	var cutOut, cutErr bool
	out.stdout, cutOut = capture.ClipAgain(result.Stdout, limit, result.Truncated)
	out.stderr, cutErr = capture.ClipAgain(result.Stderr, limit, result.Truncated)
	result.Truncated = result.Truncated || cutOut || cutErr
	return out
}

const (
	endOfOutputs = `SELECT start + length(stdout) + length(stderr) + length(recipe) FROM outputs
		WHERE tenant = ? ORDER BY start DESC LIMIT 1`
	dropOutputs = "DELETE FROM outputs WHERE tenant = ? AND start < ?"
	addOutput   = "INSERT INTO outputs VALUES (?, ?, ?, ?, ?, ?)"
)

// saveOutput keys each row by the bytes that its tenant stored before it, so the total needs no sum.
func (t *Trail) saveOutput(tx *txn, run string, out output) error {
	var start int64
	if err := optional(tx.row(endOfOutputs, t.options.Tenant).Scan(&start)); err != nil {
		return err
	}
	if err := tx.exec(dropOutputs, t.options.Tenant, start+out.size()-t.options.OutputTotal); err != nil {
		return err
	}
	return tx.exec(addOutput, t.options.Tenant, start, run, []byte(out.stdout), []byte(out.stderr), []byte(out.recipe))
}

func (t *Trail) loadOutput(tx *txn, run string) (out output, kept bool, err error) {
	err = tx.row("SELECT stdout, stderr, recipe FROM outputs WHERE run = ? AND tenant = ?", run, t.options.Tenant).
		Scan(&out.stdout, &out.stderr, &out.recipe)
	return out, err == nil, optional(err)
}
