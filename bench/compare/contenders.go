//go:build linux

package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
)

const (
	unconfined = "No sandbox"
	bareBwrap  = "bubblewrap, bare"
	bareShell  = "bubblewrap, with bash"
	ours       = "Cordon"
	unobserved = "Cordon, observe off"
)

// A contender is a way to run a command in a workspace.
type contender struct {
	name string
	wrap func(dir string, args []string) command
	// taskEnv turns on what helps in everyday tasks and would slow its start.
	taskEnv []string
	// watch runs shell text, and says whether the contender reported a denial. It is nil where there is no such signal.
	watch func(ctx context.Context, dir, script string) (out outcome, reported bool, err error)
}

func (c contender) trial(dir string, args ...string) trial {
	return trial{c.name, c.wrap(dir, args).succeed}
}

func prefixed(name string, prefix ...string) contender {
	return contender{name: name, wrap: func(dir string, args []string) command {
		return command{dir: dir, args: slices.Concat(prefix, args)}
	}}
}

var (
	namespaces = strings.Fields("bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc")
	// bare has no policy. It is the quickest bubblewrap, and so the hardest to be measured against.
	bare = prefixed(bareBwrap, namespaces...)
)

// The parts of Cordon's default policy that exist in the home folder and the workspaces.
func (s *session) hidden() []string { return []string{s.home + "/.ssh", s.home + "/.aws"} }
func (s *session) writable() []string {
	return []string{s.home + "/.cache/go-build", s.home + "/.npm", s.root + "/tmp"}
}

var protected = []string{".git/hooks", ".git/config"}

// enter configures the contenders. The first is no sandbox.
func (s *session) enter() error {
	s.contenders = []contender{
		prefixed(unconfined),
		s.bubblewrap(),
		s.confined(ours),
		s.confined(unobserved, "--observe", "off"),
	}
	for _, peer := range s.peers {
		c, err := map[string]func() (contender, error){"codex": s.codex, "srt": s.sandboxRuntime}[peer]()
		if err != nil {
			return err
		}
		s.contenders = append(s.contenders, c)
	}
	return nil
}

func (s *session) confined(name string, flags ...string) contender {
	run := append([]string{s.cordon, "run"}, flags...)
	c := prefixed(name, slices.Concat(run, []string{"--"})...)
	c.watch = func(ctx context.Context, dir, script string) (outcome, bool, error) {
		out, err := command{dir: dir, args: slices.Concat(run, []string{"--json", "--"}, bash(script))}.run(ctx)
		if err != nil {
			return out, false, err
		}
		var r cordon.Result
		if json.Unmarshal([]byte(out.stdout), &r) != nil || r.Status == "" {
			return out, false, fmt.Errorf("no result: %s%s", out.stdout, out.stderr)
		}
		return outcome{r.ExitCode, r.Stdout, r.Stderr}, r.Restricted, nil
	}
	return c
}

func (s *session) bubblewrap() contender {
	return contender{name: "bubblewrap", wrap: func(dir string, args []string) command {
		line := slices.Concat(namespaces, []string{"--new-session", "--bind", s.root + "/tmp", "/tmp"})
		for _, path := range append(s.writable(), dir) {
			line = append(line, "--bind", path, path)
		}
		for _, name := range protected {
			line = append(line, "--ro-bind", dir+"/"+name, dir+"/"+name)
		}
		for _, path := range s.hidden() {
			line = append(line, "--tmpfs", path)
		}
		return command{dir: dir, args: append(line, args...)}
	}}
}

// codex starts the native program, which spares it the Node.js launcher's time.
func (s *session) codex() (contender, error) {
	found, _ := filepath.Glob(s.root + "/codex/node_modules/@openai/codex-linux-*/vendor/*/bin/codex")
	if len(found) != 1 {
		return contender{}, errors.New("the Codex package has no program for this machine")
	}
	rules := func(access string, paths ...string) (lines string) {
		for _, path := range paths {
			lines += fmt.Sprintf("%q = %q\n", path, access)
		}
		return lines
	}
	config := "default_permissions = \"compare\"\n[permissions.compare]\nextends = \":workspace\"\n" +
		"[permissions.compare.filesystem]\n" + rules("deny", s.hidden()...) + rules("write", s.writable()...) +
		"[permissions.compare.filesystem.\":workspace_roots\"]\n" + rules("write", ".git") + rules("read", protected...)
	// With a proxy that allows no host, a command has a loopback of its own, as in Cordon.
	proxied := config + "[permissions.compare.network]\nenabled = true\n[features]\nnetwork_proxy = true\n"
	c := contender{name: "Codex", taskEnv: []string{"CODEX_HOME=" + s.root + "/codex-proxied"}}
	c.wrap = func(dir string, args []string) command {
		return command{
			dir,
			append([]string{found[0], "sandbox", "--"}, args...),
			[]string{"CODEX_HOME=" + s.root + "/codex-home"},
		}
	}
	c.watch = func(ctx context.Context, dir, script string) (outcome, bool, error) {
		out, err := c.wrap(dir, bash(script)).run(ctx)
		return out, codexSuspects(out), err
	}
	return c, writeFiles(
		s.root,
		map[string]string{"codex-home/config.toml": config, "codex-proxied/config.toml": proxied},
	)
}

//go:embed violations.mjs
var violationsDriver string

func (s *session) sandboxRuntime() (contender, error) {
	type object = map[string]any
	settings, err := json.Marshal(object{
		"network": object{"allowedDomains": []string{}, "deniedDomains": []string{}},
		"filesystem": object{
			"denyRead":   s.hidden(),
			"allowWrite": append(s.writable(), ".", "/tmp"),
			"denyWrite":  protected,
		},
	})
	if err != nil {
		return contender{}, err
	}
	dist, file := s.root+"/srt/node_modules/@anthropic-ai/sandbox-runtime/dist", s.root+"/srt.json"
	// Its commands' TMPDIR is otherwise a folder that it does not make.
	env := []string{"CLAUDE_CODE_TMPDIR=" + s.root + "/tmp"}
	return contender{
		name: "sandbox-runtime",
		wrap: func(dir string, args []string) command {
			return command{dir, append([]string{"node", dist + "/cli.js", "--settings", file, "--"}, args...), env}
		},
		watch: func(ctx context.Context, dir, script string) (outcome, bool, error) {
			report := s.root + "/violations"
			defer os.Remove(report)
			out, err := command{
				dir,
				[]string{"node", s.root + "/violations.mjs", dist + "/index.js", file, report, script},
				env,
			}.run(
				ctx,
			)
			if err != nil {
				return out, false, err
			}
			lines, err := os.ReadFile(report)
			if err != nil {
				return out, false, fmt.Errorf("%w\n%s", err, out.stderr)
			}
			return out, len(lines) > 0, nil
		},
	}, writeFiles(s.root, map[string]string{"srt.json": string(settings), "violations.mjs": violationsDriver})
}
