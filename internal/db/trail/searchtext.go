package trail

import (
	"context"
	"slices"
	"strings"
)

// textClause matches text as a person types it, or copies it from a list of runs.
func textClause(text string) (clause string, args []any) {
	var terms []string
	for _, spelling := range spellings(text) {
		terms = append(terms, "instr(command, ?) > 0")
		args = append(args, searchable([]string{spelling}))
	}
	const shortestID = 4 // a shorter text would start some ID by chance
	if id := searchable([]string{strings.TrimSpace(text)}); len(id) >= shortestID {
		terms = append(terms, "id >= ? AND id < ?")
		args = append(args, id, id+"~")
	}
	return " AND (" + strings.Join(terms, " OR ") + ")", args
}

// spellings allows for a phone's curly quotes, and for the quotes that lists put around an argument.
func spellings(text string) []string {
	typed := strings.TrimSpace(text)
	straight := strings.NewReplacer("‘", "'", "’", "'", "“", `"`, "”", `"`).Replace(typed)
	all := []string{typed}
	for _, other := range []string{
		straight,
		strings.NewReplacer(`'\''`, "'", "'", "").Replace(straight),
		strings.ReplaceAll(straight, `"`, ""),
	} {
		if other != "" && !slices.Contains(all, other) {
			all = append(all, other)
		}
	}
	return all
}

// failedClause matches the runs that a [Bucket] counts as failed, which those whose process died are too.
func (t *Trail) failedClause(tx *txn) (clause string, args []any, err error) {
	const open = "status IN ('queued', 'running')"
	ids, err := tx.strings("SELECT id"+unusualRuns+" AND "+open, t.options.Tenant)
	if err == nil {
		ids, err = t.whereHeld(tx, ids, true, 0)
	}
	for _, id := range ids {
		args = append(args, id)
	}
	return " AND (failed = 1 OR " + open + " AND id NOT IN (''" + strings.Repeat(", ?", len(ids)) + "))", args, err
}

// Workspaces returns those that have runs, at most limit of them, with the last used first.
func (t *Trail) Workspaces(ctx context.Context, limit int) (dirs []string, err error) {
	const query = "SELECT workspace" + allRuns + " AND workspace <> '' GROUP BY workspace ORDER BY max(time) DESC LIMIT ?"
	err = t.read(ctx, func(tx *txn) error {
		dirs, err = tx.strings(query, t.options.Tenant, limit)
		return err
	})
	return append([]string{}, dirs...), err
}
