package hook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/front/hook/rules"
)

const (
	// reportFD is where the shell lists its variables, before and after the text.
	reportFD      = 8
	maxVariables  = 96 << 10
	maxListings   = 2 << 20
	variablesFile = "/variables.json"
	// endFunction makes the second listing.
	endFunction = "cordon_end"
)

// Variables is the directory in which a session keeps what its commands have exported, unset and defined.
type Variables string

type storedVariables struct {
	Format  int      `json:"format"`
	Exports []string `json:"exports"`
}

// For returns a text's [cordon.Command.Exports], and whether it may change them. Only such a text
// can call a function, so no other has to define them, or show them to a person with its elevation.
func (v Variables) For(text string) (exports []string, mayChange bool) {
	exports = withOptionsFor(text, v.load())
	if rules.MayChangeVariables(text) || mentionsShellOnly(text, exports) {
		return exports, true
	}
	return slices.DeleteFunc(exports, isShellOnly), false
}

func (v Variables) load() []string {
	var stored storedVariables
	data, err := os.ReadFile(string(v) + variablesFile)
	if err != nil || bytejson.Unmarshal(data, &stored) != nil || stored.Format != 1 {
		return nil
	}
	return stored.Exports
}

// keyOf is the same for the entries that replace each other.
func keyOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return strings.TrimPrefix(name, "-")
}

// changes are one command's: the entries that it has made, and those that no longer hold.
type changes struct {
	made, dropped []string
	// hints tell the model what is not among them.
	hints []string
}

// change applies them, so that those of a command beside it stay. It returns what to tell the model, if anything.
func (v Variables) change(c changes) (hint string) {
	dir, err := os.Open(string(v))
	if err != nil {
		return "" // the session has ended
	}
	defer dir.Close()
	const lost = "the command's variables do not last to the next: "
	if err := filelock.Wait(dir); err != nil {
		return lost + err.Error()
	}
	exports := c.applyTo(v.load())
	if !fits(exports) && slices.ContainsFunc(c.made, isShellOnly) {
		hint = fmt.Sprintf("the command's functions do not last to the next: they are over %d KiB", maxVariables>>10)
		exports = c.applyOnlyExportedTo(v.load())
	}
	if !fits(exports) {
		return fmt.Sprintf(lost+"together they are over %d KiB", maxVariables>>10)
	}
	if err := v.store(exports); err != nil {
		return lost + err.Error()
	}
	return hint
}

func (c changes) applyTo(exports []string) []string {
	kept := slices.DeleteFunc(exports, func(entry string) bool { return slices.Contains(c.dropped, entry) })
	byKey := map[string]string{}
	for _, entry := range slices.Concat(kept, c.made) {
		byKey[keyOf(entry)] = entry
	}
	return slices.Sorted(maps.Values(byKey))
}

// applyOnlyExportedTo also removes the earlier functions that would miss any of the rest.
func (c changes) applyOnlyExportedTo(exports []string) []string {
	var missing []string
	for _, entry := range c.made {
		if isShellOnly(entry) {
			missing = append(missing, strings.TrimSuffix(keyOf(entry), "()"))
		}
	}
	c.made = slices.DeleteFunc(slices.Clone(c.made), isShellOnly)
	exports, _ = withoutFunctions(c.applyTo(exports), func(_, body string) bool { return mentionsAny(body, missing) })
	return exports
}

func fits(exports []string) bool {
	const wordsAround = len("; command eval  2>/dev/null")
	return len(Quote(exports...))+wordsAround*len(exports) <= maxVariables
}

func (v Variables) store(exports []string) error {
	data, err := bytejson.Marshal(storedVariables{Format: 1, Exports: exports})
	path := string(v) + variablesFile
	if err := errors.Join(err, os.WriteFile(path+".new", data, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Track returns a backend that stores what a command from [cordon.Shell] does to its variables.
// As it sits below the runner, the listings are not in the record, and an elevation stores nothing.
// asked says that a person's rule has asked about the command.
func (v Variables) Track(backend cordon.Backend, asked bool) cordon.Backend {
	return variableTracker{backend, v, asked}
}

type variableTracker struct {
	backend   cordon.Backend
	variables Variables
	asked     bool
}

func (t variableTracker) Unwrap() cordon.Backend { return t.backend }

func (t variableTracker) Prepare(
	ctx context.Context, cmd cordon.Command, policy cordon.Policy,
) (cordon.Prepared, error) {
	report, err := newReport()
	if err != nil {
		return nil, err
	}
	last := len(cmd.Args) - 1
	text := cmd.Args[last]
	cmd.Args = append(slices.Clone(cmd.Args[:last]), listing(text))
	cmd.ExtraFiles = withFile(cmd.ExtraFiles, reportFD, report)
	prepared, err := t.backend.Prepare(ctx, cmd, policy)
	if err != nil {
		return nil, errors.Join(err, report.Close())
	}
	return cordon.WrapRun(prepared, func(ctx context.Context, run cordon.RunFunc) (*cordon.Result, error) {
		defer report.Close()
		result, err := run(ctx)
		c := changesIn(readReport(report), cmd.Exports)
		if result == nil {
			return nil, err
		}
		// No rule sees a function's commands at a later call, so one yes would do for all of those.
		if t.asked {
			isInText := func(name, _ string) bool { return mentionsAny(text, []string{name}) }
			c.forget("as the user's rule asks each time", isInText)
		}
		result.Hints = append(result.Hints, c.hints...)
		if len(c.made)+len(c.dropped) == 0 {
			return result, err
		}
		if hint := t.variables.change(c); hint != "" {
			result.Hints = append(result.Hints, hint)
		}
		return result, err
	}), nil
}

func withFile(files map[int]*os.File, number int, file *os.File) map[int]*os.File {
	more := map[int]*os.File{number: file}
	maps.Copy(more, files)
	return more
}

// listing returns shell text that runs text between two listings. It is one line, as is [reporting].
func listing(text string) string {
	// A shell that has no declare lists no functions.
	list := func(commands ...string) (text string) {
		for _, command := range commands {
			text += "command " + command + `; command printf '\000'; `
		}
		return fmt.Sprintf("{ %s} >&%d 2>/dev/null", text, reportFD)
	}
	first := list("export -p", "declare -p", "shopt -p")
	last := list("export -p", "declare -F", "declare -f", "declare -p", "shopt -p")
	return fmt.Sprintf(`%s() { set +eux; %s; return "$1"; }; %s; eval %s %d>&-; { %[1]s $?; } 2>/dev/null`,
		endFunction, last, first, quoteAlways(text), reportFD)
}

// newReport returns a file in memory that cannot grow.
func newReport() (*os.File, error) {
	fd, err := unix.MemfdCreate("variables", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	report := os.NewFile(uintptr(fd), "variables")
	err = report.Truncate(maxListings)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(err, report.Close())
	}
	return report, nil
}

// readReport returns as much as the shell has written.
func readReport(report *os.File) string {
	written, _ := report.Seek(0, unix.SEEK_CUR)
	data := make([]byte, min(written, maxListings))
	n, _ := report.ReadAt(data, 0)
	return string(data[:n])
}

// changesIn compares the listings of a shell that was given exports after the first. There is no second after `exit`.
func changesIn(report string, exports []string) (c changes) {
	const exportedFirst, allFirst, optionsFirst = 0, 1, 2
	const exportedLast, names, definitions, allLast, optionsLast = 3, 4, 5, 6, 7
	parts := strings.Split(report, "\x00")
	parts = parts[:len(parts)-1] // which was cut off, or is empty
	if len(parts) <= exportedLast {
		return c
	}
	c.made = exportChanges(parseExported(parts[exportedFirst]), parseExported(parts[exportedLast]), exports)
	if len(parts) != optionsLast+1 {
		return c
	}
	now := shellOnlyIn(parts[allFirst], parts[names], parts[definitions], parts[allLast])
	// A function, new or not, would go on with an empty value, as in `rm -r "${DIRS[0]}"/*`.
	if len(now) > 0 {
		lost := lostIn(parts[allFirst], parts[allLast])
		now = c.without(now, "as arrays and integers do not", func(_, body string) bool { return mentionsAny(body, lost) })
	}
	for _, entry := range exports {
		if isShellOnly(entry) && !slices.Contains(now, entry) {
			c.dropped = append(c.dropped, entry)
		}
	}
	for _, entry := range now {
		if !slices.Contains(exports, entry) {
			c.made = append(c.made, entry)
		}
	}
	c.followOptions(changedOptions(parts[optionsFirst], parts[optionsLast]), exports, len(now) > 0)
	return c
}

func exportChanges(before, after map[string]string, exports []string) (entries []string) {
	for _, entry := range exports {
		name, value, set := strings.Cut(entry, "=")
		before[name] = value
		if !set {
			delete(before, name)
		}
	}
	for name, value := range after {
		if old, had := before[name]; lasts(name) && (!had || old != value) {
			entries = append(entries, name+"="+value)
		}
	}
	for name := range before {
		if _, has := after[name]; lasts(name) && !has {
			entries = append(entries, name)
		}
	}
	return entries
}

// lasts is false for what each shell sets for itself.
func lasts(name string) bool {
	own := []string{"_", "PWD", "OLDPWD", "SHLVL", "SHELLOPTS", "BASHOPTS", "UID", "EUID", "PPID", "CORDON_EXPORTS"}
	return environ.IsShellName(name) && !slices.Contains(own, name)
}
