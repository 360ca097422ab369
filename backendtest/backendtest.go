// Package backendtest is the suite that every [cordon.Backend] passes.
//
// It needs bash, git, curl, coreutils or their BSD kin, and util-linux on both sides of the
// boundary, and /var/tmp on the host. It sets HOME, so it cannot run beside parallel tests.
package backendtest

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A Feature is something that a backend may lack.
type Feature string

// The features. The tests for one that is lacking are left out, and where a
// policy can ask for it, that must be refused.
const (
	// HostFiles is seeing this host's files and sockets in place, and not a copy of the workspace.
	HostFiles Feature = "host-files"
	// Mounts is showing a copy in place of one of this host's folders.
	Mounts Feature = "mounts"
	// Hosts is reaching the hosts that a policy allows, with denials for the others.
	Hosts Feature = "hosts"
	// DirectConnections is doing that for a program that uses no proxy.
	DirectConnections Feature = "direct-connections"
	// Tmp is having a writable /tmp, and not only a folder that TMPDIR names.
	Tmp Feature = "tmp"
	// Changes is listing what a run changed.
	Changes Feature = "changes"
	// GitSettings is letting harmless changes to git's settings through.
	GitSettings Feature = "git-settings"
	// Descendants is ending a process that has left the command's process group. Its tests need util-linux.
	Descendants Feature = "descendants"
	// Programs is running real programs, such as git and curl, as processes.
	Programs Feature = "programs"
	// Bash is running bash inside. A backend that lacks it gets a shorter suite for cmd.exe.
	Bash Feature = "bash"
	// POSIXHost is a host with bash, links and run bits, which some tests use to set up and check.
	POSIXHost Feature = "posix-host"
	// Signals is passing them on, and reporting an end by one.
	Signals Feature = "signals"
	// ExactStreams is passing any bytes through, in order and as they come.
	ExactStreams Feature = "exact-streams"
	// MemoryLimit and ProcessLimit are ending a shell's run at those limits, and saying so.
	MemoryLimit  Feature = "memory-limit"
	ProcessLimit Feature = "process-limit"
)

// writeBoundary is stopping cmd.exe's writes. Only Cordon's own tests under Wine lack it,
// and real runs are refused there.
const writeBoundary Feature = "write-boundary"

// Run tests a backend, which declares what it lacks. newBackend is called for each test, with
// an empty folder for whatever the backend keeps. One that is an [io.Closer] is closed afterwards.
func Run(t *testing.T, newBackend func(stateDir string) cordon.Backend, lacks ...Feature) {
	t.Helper()
	tests := slices.Concat(contractTests, workspaceTests, boundaryTests, lifeTests)
	for _, feature := range lacks {
		tests = append(tests, refusalTests[feature]...)
	}
	if slices.Contains(lacks, Bash) {
		tests = cmdTests
	}
	for _, test := range tests {
		if slices.ContainsFunc(test.needs, func(f Feature) bool { return slices.Contains(lacks, f) }) {
			continue
		}
		t.Run(test.name, func(t *testing.T) {
			home := fixture.New(t)
			r := &rig{T: t, Home: home, backend: newBackend(home.State), policy: home.Policy(), lacks: lacks}
			if closer, ok := cordon.As[io.Closer](r.backend); ok {
				defer closer.Close()
			}
			test.run(r)
		})
	}
}

type test struct {
	name  string
	needs []Feature
	run   func(*rig)
}

func needs(features ...Feature) []Feature { return features }

type rig struct {
	*testing.T
	*fixture.Home
	backend cordon.Backend
	policy  cordon.Policy
	lacks   []Feature
}

func (r *rig) has(feature Feature) bool { return !slices.Contains(r.lacks, feature) }

// temp is the temp folder, as a word of a script.
func (r *rig) temp() string {
	if r.has(Tmp) {
		return "/tmp"
	}
	return `"$TMPDIR"`
}

func (r *rig) shell(script string) cordon.Command {
	return cordon.Command{Args: []string{"bash", "-c", script}, Env: r.Env()}
}

func (r *rig) try(ctx context.Context, cmd cordon.Command) (*cordon.Result, error) {
	prepared, err := r.backend.Prepare(ctx, cmd, r.policy)
	if err != nil {
		return nil, err
	}
	defer func() { fixture.Must(r, prepared.Close()) }()
	return prepared.Run(ctx)
}

func (r *rig) run(cmd cordon.Command) *cordon.Result {
	r.Helper()
	result, err := r.try(r.Context(), cmd)
	fixture.Must(r, err)
	return result
}

func (r *rig) expect(ok bool, result *cordon.Result, want string) {
	r.Helper()
	if !ok {
		r.Fatalf("want %s, got %.2000s", want, fixture.JSON(result))
	}
}

func (r *rig) exists(path string, want bool) {
	r.Helper()
	if _, err := os.Lstat(r.Expand(path)); (err == nil) != want {
		r.Fatalf("%s: want it there = %v, got %v", path, want, err)
	}
}

// holds checks a file on the host.
func (r *rig) holds(path, want string) {
	r.Helper()
	if data, err := os.ReadFile(r.Expand(path)); err != nil || len(data) == 0 || !strings.Contains(string(data), want) {
		r.Fatalf("%s: want %q, got %q and %v", path, want, data, err)
	}
}

// works runs a script in which every step must succeed.
func (r *rig) works(script string) *cordon.Result {
	r.Helper()
	result := r.run(r.shell("set -e; " + script))
	r.expect(result.Status == cordon.StatusExited && result.ExitCode == 0, result, "success")
	r.expect(!result.Restricted && len(result.Denials) == 0, result, "no denial")
	return result
}

// denied runs a script whose last step must be blocked.
func (r *rig) denied(script string, op cordon.Op, target string) *cordon.Result {
	r.Helper()
	result := r.run(r.shell(script))
	denial := r.denialIn(result, op, target)
	// An inferred denial may be a change that was refused only after the command had ended.
	r.expect(result.ExitCode != 0 || denial.Evidence == cordon.EvidenceInferred, result, "the blocked call to fail")
	return result
}

func (r *rig) denialIn(result *cordon.Result, op cordon.Op, target string) cordon.Denial {
	r.Helper()
	target = r.Expand(target)
	i := slices.IndexFunc(result.Denials, func(d cordon.Denial) bool { return d.Op == op && d.Target == target })
	r.expect(result.Restricted && i >= 0, result, "a denial of "+string(op)+" "+target)
	denial := result.Denials[i]
	r.expect(denial.Rule != "" && denial.Count > 0 && denial.Evidence != "", result, "its rule, count and evidence")
	return denial
}
