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
)

const (
	// reportFD is where the shell lists its variables, before and after the text.
	reportFD      = 8
	maxVariables  = 96 << 10
	maxListings   = 2 << 20
	variablesFile = "/variables.json"
)

// Variables is the directory in which a session keeps what its commands have exported and unset.
type Variables string

type storedVariables struct {
	Format  int      `json:"format"`
	Exports []string `json:"exports"`
}

// Load returns them as [cordon.Command.Exports].
func (v Variables) Load() []string {
	var stored storedVariables
	data, err := os.ReadFile(string(v) + variablesFile)
	if err != nil || bytejson.Unmarshal(data, &stored) != nil || stored.Format != 1 {
		return nil
	}
	return stored.Exports
}

// change applies one command's changes, so that those of a command beside it stay.
func (v Variables) change(changes []string) error {
	dir, err := os.Open(string(v))
	if err != nil {
		return nil // the session has ended
	}
	defer dir.Close()
	if err := filelock.Wait(dir); err != nil {
		return err
	}
	byName := map[string]string{}
	for _, entry := range slices.Concat(v.Load(), changes) {
		name, _, _ := strings.Cut(entry, "=")
		byName[name] = entry
	}
	exports := slices.Sorted(maps.Values(byName))
	const wordsAround = len("; unset -v ")
	if len(Quote(exports...))+wordsAround*len(exports) > maxVariables {
		return fmt.Errorf("together they are over %d KiB", maxVariables>>10)
	}
	data, err := bytejson.Marshal(storedVariables{Format: 1, Exports: exports})
	path := string(v) + variablesFile
	if err := errors.Join(err, os.WriteFile(path+".new", data, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Track returns a backend that stores what a command from [cordon.Shell] does to its variables.
// As it sits below the runner, the listings are not in the record, and an elevation stores nothing.
func (v Variables) Track(backend cordon.Backend) cordon.Backend { return variableTracker{backend, v} }

type variableTracker struct {
	backend   cordon.Backend
	variables Variables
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
	cmd.Args = append(slices.Clone(cmd.Args[:last]), listing(cmd.Args[last]))
	cmd.ExtraFiles = withFile(cmd.ExtraFiles, reportFD, report)
	prepared, err := t.backend.Prepare(ctx, cmd, policy)
	if err != nil {
		return nil, errors.Join(err, report.Close())
	}
	return cordon.WrapRun(prepared, func(ctx context.Context, run cordon.RunFunc) (*cordon.Result, error) {
		defer report.Close()
		result, err := run(ctx)
		changes := changesIn(readReport(report), cmd.Exports)
		if result == nil || len(changes) == 0 {
			return result, err
		}
		if err := t.variables.change(changes); err != nil {
			result.Hints = append(result.Hints, "the command's variables do not last to the next: "+err.Error())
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
	list := fmt.Sprintf(`{ command export -p; command printf '\000'; } >&%d`, reportFD)
	return fmt.Sprintf(`cordon_end() { set +eux; %s; return "$1"; }; %[1]s; eval %s %d>&-; { cordon_end $?; } 2>/dev/null`,
		list, quoteAlways(text), reportFD)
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
func changesIn(report string, exports []string) (changes []string) {
	listings := strings.Split(report, "\x00")
	if len(listings) != 3 {
		return nil
	}
	before, after := parseExported(listings[0]), parseExported(listings[1])
	for _, entry := range exports {
		name, value, set := strings.Cut(entry, "=")
		before[name] = value
		if !set {
			delete(before, name)
		}
	}
	for name, value := range after {
		if old, had := before[name]; lasts(name) && (!had || old != value) {
			changes = append(changes, name+"="+value)
		}
	}
	for name := range before {
		if _, has := after[name]; lasts(name) && !has {
			changes = append(changes, name)
		}
	}
	return changes
}

// lasts is false for what each shell sets for itself.
func lasts(name string) bool {
	own := []string{"_", "PWD", "OLDPWD", "SHLVL", "SHELLOPTS", "BASHOPTS", "UID", "EUID", "PPID", "CORDON_EXPORTS"}
	return environ.IsShellName(name) && !slices.Contains(own, name)
}
