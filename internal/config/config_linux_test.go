package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func load(home *fixture.Home, own string, trusted bool) (*Config, error) {
	home.Write("$WS/cordon.toml", own)
	return Load(Sources{Workspace: home.Workspace, Trusted: func(string, []byte) (bool, error) { return trusted, nil }})
}

const sample = `mode = "read-only"
[files]
write = ["~/out", "é"]
[limits]
memory = "1GiB"
[[denials.ignore]]
op = "write"
target = "**/x"
`

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	home := fixture.New(t)
	clean, err := load(home, sample, true)
	fixture.Must(t, err)
	if p := clean.Policy; p.Mode != cordon.ModeReadOnly || p.Limits.Memory != 1<<30 || p.Files.Write[1] != "é" || p.Ignore[len(p.Ignore)-1].Target != "**/x" {
		t.Fatalf("got %+v", p)
	}
	wide := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + sample)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, text := range map[string]string{
		"BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "CR": strings.ReplaceAll(sample, "\n", "\r"),
		"UTF-16LE": wide(binary.LittleEndian), "UTF-16BE": wide(binary.BigEndian),
		"letter case": strings.NewReplacer("mode", "Mode", "read-only", "READ-ONLY", "files", "FILES", "GiB", "gib").Replace(sample),
		"inline":      "mode = 'read_only'\nfiles = {write = ['~/out', 'é']}\nlimits.memory = 1_073_741_824\ndenials.ignore = [{op = 'write', target = '**/x'}]",
	} {
		if got, err := load(home, text, true); err != nil || !reflect.DeepEqual(got.Policy, clean.Policy) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFaultNamesItsLineAndAFix(t *testing.T) {
	home := fixture.New(t)
	for text, want := range map[string]string{
		"\nmdoe = 'read-only'":                       `:2: unknown key "mdoe" (did you mean "mode"?)`,
		"[file]":                                     `:1: unknown table "file" (did you mean [files]?)`,
		"write = []":                                 `"write" under [files]`,
		"[files]\nmode = 'read-only'":                ":2: unknown key \"files.mode\" (mode goes above",
		"mode = 'readonly'":                          `did you mean "read-only"`,
		"[files]\nhide = '.env'":                     ":2: the value is not a list",
		"[files]\nhide = [\n'a',\n'$HOME/b',\n]":     ":4: \"$HOME/b\" starts with a variable",
		"files.write = ['~/a/*']":                    "is a pattern",
		"files.hide = [1]":                           "not text",
		"limits.timeout = 30":                        `such as "30s"`,
		"limits.max_procs = -1":                      "whole number",
		"limits.max_output = '1GiB'":                 "at most 64MiB",
		"\n\nmode = read-only":                       ":3: ",
		"mode = 'read-only'\nMODE = 'read-only'":     ":2: mode is also set at",
		"denials.ignore = [{op = 'write'}]":          "needs an op and a target",
		"audit.max_size = '1MiB'":                    "holds for all workspaces",
		"audit.output_total = '1KiB'":                "holds for all workspaces",
		"a = " + strings.Repeat("[", 100000):         ":1: ",
		strings.Repeat("a.", 100000) + "a = 1":       "nest deeper",
		"#" + strings.Repeat("x", maxFile):           "larger than 256 KiB",
		"[files]\nwrite = []\n[files]\nread = ['a']": ":3: ",
	} {
		_, err := load(home, text, true)
		refusal, ok := errors.AsType[*cordon.Refusal](err)
		if !ok || refusal.Hint == "" || !strings.HasPrefix(refusal.Message, home.Workspace+"/cordon.toml") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %.300v", text, err)
		}
	}
}

func TestAFileBehindAClosedFolderIsNotSkipped(t *testing.T) {
	home := fixture.New(t)
	home.Write("$HOME/.config/cordon/config.toml", `mode = "read-only"`)
	home.Sh("chmod 0 ~/.config")
	if c, err := load(home, "", false); err == nil && c.Policy.Mode != cordon.ModeReadOnly {
		t.Error("the user's file was left out")
	}
}

func someFile(t *rapid.T, label string) string {
	paths := rapid.SliceOfN(rapid.SampledFrom([]string{`"/"`, `"~"`, `"~/out"`, `"~/out/a"`, `"~/.ssh"`, `"~/.ssh/id"`, `"."`, `".envrc"`, `"link"`}), 0, 2)
	var lines []string
	for _, key := range []string{"files.write", "files.read", "files.hide", "files.protect", "network.sockets", "ceiling.write", "ceiling.read"} {
		lines = append(lines, fmt.Sprintf("%s = [%s]", key, strings.Join(paths.Draw(t, key), ",")))
	}
	for key, values := range map[string]string{
		"mode": "read-only workspace-write", "files.read_scope": "all listed", "limits.timeout": "0 1s 1h", "limits.max_procs": "1 99999",
	} {
		for value := range strings.FieldsSeq(values) {
			lines = append(lines, fmt.Sprintf("%s = %q", key, value))
		}
	}
	slices.Sort(lines)
	return strings.Join(rapid.SliceOfNDistinct(rapid.SampledFrom(lines), 0, 4, func(line string) string { return strings.Fields(line)[0] }).Draw(t, label), "\n")
}

func TestAnUntrustedFileOnlyNarrows(t *testing.T) {
	home := fixture.New(t)
	home.Sh("ln -s ~/.ssh link")
	property.Check(t, func(t *rapid.T) {
		home.Write("$HOME/.config/cordon/config.toml", someFile(t, "user"))
		var policies [2]cordon.Policy
		var rules [2]*access.Rules
		for i, own := range []string{"", someFile(t, "own")} {
			c, err := load(home, own, false)
			if err != nil {
				t.Fatal(err)
			}
			policies[i] = c.Policy
			if rules[i], err = access.Compile(c.Policy, nil); err != nil {
				return
			}
		}
		if was, is := policies[0].Limits, policies[1].Limits; is.MaxProcs > was.MaxProcs || was.Timeout != 0 && (is.Timeout == 0 || is.Timeout > was.Timeout) {
			t.Fatalf("limits went from %+v to %+v", was, is)
		}
		for _, path := range []string{"$WS/f", "$WS/.envrc", "$OUT/f", "$OUT/a/f", "$HOME/f", "$HOME/.ssh/id", "$HOME/.ssh/f", "/var/f"} {
			path = home.Expand(path)
			may := func(r *access.Rules) []bool {
				v := r.At(path)
				return []bool{v.Read, v.Write, r.SocketAllowed(path), v.Read || r.Grantable(cordon.OpRead, path), v.Write || r.Grantable(cordon.OpWrite, path)}
			}
			for i, is := range may(rules[1]) {
				if is && !may(rules[0])[i] {
					t.Fatalf("%s went from %v to %v", path, may(rules[0]), may(rules[1]))
				}
			}
		}
	})
}

func TestAnyTextIsTakenOrRefusedWithItsFile(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"[", "]", "[[", "]]", "{", "}", "=", ",", "\n", ".", `"x"`, "1", "files", "hide", "denials", "ignore", "mode", "\xff", " "})
	property.Check(t, func(t *rapid.T) {
		err := newConfig("/ws").load(File{Path: "f", Content: []byte(strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), ""))})
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Fatal(err)
		}
	})
}
