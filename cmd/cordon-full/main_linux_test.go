package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/front/cli"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

// bin holds this test binary as both programs. The tests also run where there is no source to build.
var bin string

func TestMain(m *testing.M) {
	self, _ := os.Executable()
	switch filepath.Base(self) {
	case "cordon-full":
		main()
	case "cordon", "renamed":
		os.Exit(cli.Main(os.Args[1:]))
	}
	var err error
	if bin, err = os.MkdirTemp("/var/tmp", "cordon-test-"); err != nil {
		log.Fatal(err)
	}
	program, err := os.ReadFile(self)
	if err = errors.Join(err, os.WriteFile(bin+"/cordon", program, 0o755), os.Link(bin+"/cordon", bin+"/cordon-full")); err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	_ = os.RemoveAll(bin)
	os.Exit(status)
}

const (
	oldest = "2024-11-05"
	// lastWithSessions is the newest revision in which the server sends requests.
	lastWithSessions = "2025-11-25"
	newest           = "2026-07-28"
	fakeToken        = "fake-bearer-token-for-tests"
)

// A world is a throw-away home folder, and a person at its command line.
type world struct {
	*fixture.Home
	t       *testing.T
	program string
	env     []string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	h := newHome(t)
	return &world{h, t, bin + "/cordon", append(h.Env(), "GORACE=atexit_sleep_ms=0", "FAKE_API_TOKEN=fake-secret-value")}
}

func (w *world) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), w.program, args...)
	cmd.Dir, cmd.Env = w.Workspace, w.env
	return cmd
}

// try returns standard output, and then standard error.
func (w *world) try(args ...string) (string, error) {
	var out, errs bytes.Buffer
	cmd := w.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	return out.String() + errs.String(), err
}

func (w *world) cordon(args ...string) string {
	w.t.Helper()
	out, err := w.try(args...)
	if err != nil {
		w.t.Fatalf("cordon %q: %v\n%s", args, err, out)
	}
	return out
}

// printed returns the document of a command, whatever its exit status.
func printed[T any](w *world, command string, args ...string) (document T) {
	w.t.Helper()
	out, _ := w.try(append([]string{command, "--json"}, args...)...)
	if err := json.NewDecoder(strings.NewReader(out)).Decode(&document); err != nil {
		w.t.Fatalf("cordon %s %q: %v\n%s", command, args, err, out)
	}
	return document
}

func (w *world) waiting() []runner.Request { return printed[[]runner.Request](w, "approvals") }

func (w *world) configure(toml string) { w.Write("$HOME/.config/cordon/config.toml", toml) }

// read returns "" for a file that is not there.
func (w *world) read(path string) string {
	data, _ := os.ReadFile(w.Expand(path))
	return string(data)
}

func (w *world) holds(path, want string) {
	w.t.Helper()
	if got := w.read(path); got != want {
		w.t.Fatalf("%s holds %q, not %q", path, got, want)
	}
}

// sleeper is shell text for a process that only this test has, and that sleeping counts.
func (w *world) sleeper() string { return "(exec -a " + w.Dir + "/sleeper sleep 3000)" }

func (w *world) sleeping() (count int) {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		if line, _ := os.ReadFile(name); bytes.HasPrefix(line, []byte(w.Dir+"/sleeper\x00")) {
			count++
		}
	}
	return count
}

func (w *world) awaitSleepers(count int) {
	w.t.Helper()
	fixture.Await(w.t, strconv.Itoa(count)+" sleepers", func() bool { return w.sleeping() == count })
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func check(t *testing.T, ok bool, got any) {
	t.Helper()
	if !ok {
		t.Fatalf("unexpected: %.3000s", fixture.JSON(got))
	}
}
