package config

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

func skillHome(t *testing.T) *fixture.Home {
	t.Helper()
	home := fixture.New(t)
	home.Sh(`cd $OUT; touch a.py b.py; ln -s a.py alias.py; printf '{"type": "array"}' | tee ../outside.json >schema.json`)
	return home
}

func readOwn(t *testing.T, home *fixture.Home) (SkillFile, error) {
	t.Helper()
	tree, err := skilltree.Scan(home.Out)
	fixture.Must(t, err)
	return ReadSkillFile("demo", tree)
}

func TestASkillAsksForWhatItsFileSaysAndNoMore(t *testing.T) {
	home := skillHome(t)
	if got, err := readOwn(t, home); err != nil || !reflect.DeepEqual(got, SkillFile{}) {
		t.Errorf("with no file: %+v, %v", got, err)
	}
	const text = `mode = "read-only"
files = {write = ["~/reports"], read = ["data"], hide = [".env"], protect = ["docs"], read_scope = "listed"}
network.hosts = ["api.example.test:443"]
env.pass = ["A_TOKEN"]
limits.timeout = "5m"
ceiling.write = ["/"]
tools.run_skill_script = "safe"
skills.stored = true
network.resolve = ["api.example.test=127.0.0.1"]
[[script]]
path = "./a.py"
schema = "schema.json"
arguments = "stdin"
dir = "skill"
[[script]]
path = "b.py"
schema = '{"type": "object"}'
`
	want := SkillFile{
		Asks: runner.Asks{
			Grant: cordon.Grant{Write: []string{"~/reports"}, Read: []string{"data"}, Hosts: []string{"api.example.test:443"}},
			Env:   []string{"A_TOKEN"}, Limits: cordon.Limits{Timeout: 5 * time.Minute},
			ReadOnly: true, ReadListed: true, Hide: []string{".env"}, Protect: []string{"docs"},
		},
		Declared: []runner.Declared{
			{Path: "a.py", Schema: []byte(`{"type": "array"}`), Stdin: true, In: runner.InSkill}, {Path: "b.py", Schema: []byte(`{"type": "object"}`)},
		},
	}
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		home.Write("$OUT/cordon.toml", saved)
		got, err := readOwn(t, home)
		if want.Ignored = got.Ignored; err != nil || fixture.JSON(got) != fixture.JSON(want) || len(got.Ignored) != 4 {
			t.Errorf("got %s, %v", fixture.JSON(got), err)
		}
	}
}

// The line that would be lost may be the one that narrows.
func TestASlipInASkillsFileIsAnError(t *testing.T) {
	home := skillHome(t)
	const entry = "[[script]]\npath = 'a.py'\n"
	for text, want := range map[string]string{
		"mdoe = 'read-only'":   "unknown key",
		"mode = 'readonly'":    "read-only",
		"mode = read-only":     ":2: ",
		"files.hide = '.env'":  "not a list",
		"limits.timeout = '0'": ":2: ",
		"files.read = [" + strings.Repeat("'a',", maxAsks) + "]": "over 256",
		"#" + strings.Repeat("x", maxFile):                       "256 KiB",

		"[script]\npath = 'a.py'":               "script",
		"script = ['a.py']":                     "no path",
		"[[script]]\ndir = 'skill'":             "no path",
		"[[script]]\npath = 'c.py'":             "has no file",
		"[[script]]\npath = '../outside.json'":  "has no file",
		entry + "[[script]]\npath = 'alias.py'": "another entry",
		entry + "mode = 'read-only'":            "unknown key",
		entry + "shcema = 'schema.json'":        `did you mean "schema"`,
		entry + "arguments = 'json'":            "stdin",
		entry + "dir = '..'":                    "workspace",
		entry + "schema = 1":                    "not text",
		entry + "schema = '../outside.json'":    "has no file",
		entry + `schema = '{"type": "lsit"}'`:   "cannot be used",
		entry + "schema = 'b.py'":               "cannot be used",
		entry + `schema = '{"$ref": "a.json"}'`: "cannot be used",
	} {
		home.Write("$OUT/cordon.toml", "files.write = ['~/reports']\n"+text)
		_, err := readOwn(t, home)
		if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.HasPrefix(refusal.Message, "demo/cordon.toml") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %.300v", text, err)
		}
	}
	for _, instead := range []string{"ln -s ../outside.json", "ln -s gone", "mkfifo"} {
		home.Sh("cd $OUT; rm cordon.toml; " + instead + " cordon.toml")
		if _, err := readOwn(t, home); err == nil || !strings.Contains(err.Error(), "not a file of the skill") {
			t.Errorf("%s: got %v", instead, err)
		}
	}
}
