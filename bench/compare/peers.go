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
	"runtime"
	"slices"
	"strings"
)

// A peer is a sandbox from npm.
type peer struct {
	packages  []string
	configure func(*session) (contender, error)
}

var (
	platform = "linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	// nodePackage is where the package "node" gets its program. sandbox-runtime needs a later one than the tasks.
	nodePackage = "node-" + platform
	// landstripPackage has the native program, which @landstrip/landstrip only launches.
	landstripPackage = "@landstrip/landstrip-" + platform
)

var peers = map[string]peer{
	"codex":     {[]string{"@openai/codex@0.177.3"}, (*session).codex},
	"srt":       {[]string{"@anthropic-ai/sandbox-runtime@0.0.84", nodePackage + "@22.24.0"}, (*session).sandboxRuntime},
	"landstrip": {[]string{landstripPackage + "@0.19.2"}, (*session).landstrip},
}

type object = map[string]any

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
	with := func(home string) func(string, []string) command {
		return func(dir string, args []string) command {
			line := append([]string{found[0], "sandbox", "--"}, args...)
			return command{dir: dir, args: line, env: []string{"CODEX_HOME=" + s.root + "/" + home}}
		}
	}
	c := contender{name: "Codex", wrap: with("codex-home"), wrapTask: with("codex-proxied")}
	c.watch = func(ctx context.Context, dir, script string) (outcome, bool, error) {
		out, err := c.wrap(dir, bash(script)).run(ctx)
		return out, codexSuspects(out), err
	}
	files := map[string]string{"codex-home/config.toml": config, "codex-proxied/config.toml": proxied}
	return c, writeFiles(s.root, files)
}

//go:embed violations.mjs
var violationsDriver string

func (s *session) sandboxRuntime() (contender, error) {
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
	modules := s.root + "/srt/node_modules/"
	node := modules + nodePackage + "/bin/node"
	dist := modules + "@anthropic-ai/sandbox-runtime/dist"
	file := s.root + "/srt.json"
	// Its commands' TMPDIR is otherwise a folder that it does not make.
	env := []string{"CLAUDE_CODE_TMPDIR=" + s.root + "/tmp"}
	c := contender{name: "sandbox-runtime"}
	c.wrap = func(dir string, args []string) command {
		line := append([]string{node, dist + "/cli.js", "--settings", file, "--"}, args...)
		return command{dir: dir, args: line, env: env}
	}
	c.watch = func(ctx context.Context, dir, script string) (outcome, bool, error) {
		report := s.root + "/violations"
		line := []string{node, s.root + "/violations.mjs", dist + "/index.js", file, report, script}
		defer os.Remove(report)
		out, err := command{dir: dir, args: line, env: env}.run(ctx)
		if err != nil {
			return out, false, err
		}
		violations, err := os.ReadFile(report)
		if err != nil {
			return out, false, fmt.Errorf("%w\n%s", err, out.stderr)
		}
		return out, len(violations) > 0, nil
	}
	return c, writeFiles(s.root, map[string]string{"srt.json": string(settings), "violations.mjs": violationsDriver})
}

func (s *session) landstrip() (contender, error) {
	// It has no /dev of its own, so the devices that the others provide are granted by name.
	devices := []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"}
	settings, err := json.Marshal(object{
		"network": object{"allowUnixSockets": []string{".", s.root + "/tmp"}},
		"filesystem": object{
			"denyRead":   s.hidden(),
			"allowWrite": slices.Concat(s.writable(), []string{".", "/tmp"}, devices),
			"denyWrite":  protected,
		},
	})
	if err != nil {
		return contender{}, err
	}
	program := s.root + "/landstrip/node_modules/" + landstripPackage + "/bin/landstrip"
	with := func(flags ...string) contender {
		run := []string{program, "run", "-p", s.root + "/landstrip.json"}
		return prefixed("landstrip", slices.Concat(run, flags, []string{"--"})...)
	}
	c := with()
	// A command's own server needs this, but it also opens the host's loopback, which the denial cases try.
	c.wrapTask = with("-p", s.root+"/landstrip-loopback.json").wrap
	c.watch = func(ctx context.Context, dir, script string) (outcome, bool, error) {
		out, err := c.wrap(dir, bash(script)).run(ctx)
		return out, hasDenialTrap(out.stderr), err
	}
	return c, writeFiles(s.root, map[string]string{
		"landstrip.json":          string(settings),
		"landstrip-loopback.json": `{"network": {"allowLocalBinding": true}}`,
	})
}
