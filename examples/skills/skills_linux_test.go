package skills

import (
	"embed"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
	"github.com/cordon-run/cordon/store"
)

// The tests also run from a copy of the binary, away from these folders.
//
//go:embed changelog csv-summary
var examples embed.FS

// granted checks and grants a skill, and returns a way to run its script confined.
func granted(t *testing.T, name, script string) (*fixture.Home, func(args, input string) string) {
	t.Helper()
	home := fixture.New(t)
	t.Setenv("PATH", fixture.Path())
	fixture.Must(t, os.CopyFS(home.Out, examples))
	if report := skill.Check(home.Out + "/" + name); !report.OK || len(report.Notes) > 0 {
		t.Fatalf("got %+v", report)
	}
	r := &runner.Runner{Backend: local.New(home.State), Store: store.New(home.State, store.Options{}), Scripts: runner.DefaultScripts()}
	t.Cleanup(func() { fixture.Must(t, r.Store.Close()) })
	set, err := skill.Discover(t.Context(), skill.Sources{Dirs: []string{home.Out}})
	fixture.Must(t, err)
	contents, err := set.Open(t.Context(), name)
	fixture.Must(t, err)
	grant, err := contents.Review(t.Context(), r, "", home.Policy())
	if err != nil || !grant.Asks.ReadOnly || !grant.Asks.Empty() {
		t.Fatalf("it asks for %+v, %v", grant.Asks, err)
	}
	grant.By = "ann"
	_, err = r.GrantSkill(t.Context(), grant)
	fixture.Must(t, err)
	return home, func(args, input string) string {
		call := runner.Script{Skill: name, Path: script, JSON: args}
		return skill.Render(set.Run(t.Context(), r, call, cordon.Command{Stdin: strings.NewReader(input)}, home.Policy()))
	}
}

func TestCSVSummary(t *testing.T) {
	home, run := granted(t, "csv-summary", "summary.py")
	home.Write("$WS/sales.csv", "\ufeffcity,units\r\n\"Oslo, NO\",1\r\nRome,\r\nRome,4\r\n")
	for _, c := range []struct{ args, input, want string }{
		{`["sales.csv"]`, "", "3 rows, 2 columns\n'city': 0 blank; 2 distinct, 'Rome' x2, 'Oslo, NO' x1\n'units': 1 blank; numbers from 1 to 4, mean 2.5"},
		{`["sales.csv", "--column", "city", "--top", 1]`, "", "3 rows, 2 columns\n'city': 0 blank; 2 distinct, 'Rome' x2"},
		{`["-"]`, "a\tb\n1\tnan\n3\n", "2 rows, 2 columns, 1 ragged\n'a': 0 blank; numbers from 1 to 3, mean 2\n'b': 1 blank; 1 distinct, 'nan' x1"},
		{`["-"]`, "\xff\xfea\x00\n\x007\x00", "1 rows, 1 columns\n'a': 0 blank; numbers from 7 to 7, mean 7"},
		{`["-"]`, "", "[stderr]\n-: it is empty\n[exit code 1]"},
		{`["sales.csv", "--column", "town"]`, "", "[stderr]\nsales.csv: no column 'town'; it has ['city', 'units']\n[exit code 1]"},
	} {
		if got := run(c.args, c.input); got != c.want {
			t.Errorf("%s: got %q, want %q", c.args, got, c.want)
		}
	}
}

func TestChangelog(t *testing.T) {
	home, run := granted(t, "changelog", "draft.sh")
	home.Repo().Sh(`commit() { echo >>"$1"; git add -A; git commit -qm "$2"; }
		git tag v1; commit a "Add export"; git tag v2
		commit a "Speed up start"; commit b "fix(cli): close the file"; commit c "Drop the old flag"; commit b "feat: add import"`)
	hash := regexp.MustCompile(` \([0-9a-f]{7,}\)`)
	for args, want := range map[string]string{
		"":                                    "## Added\n\n- add import\n\n## Fixed\n\n- close the file\n\n## Removed\n\n- Drop the old flag\n\n## Changed\n\n- Speed up start\n",
		`{"since": "v1", "path": ["a", "c"]}`: "## Added\n\n- Add export\n\n## Removed\n\n- Drop the old flag\n\n## Changed\n\n- Speed up start\n",
		`{"since": "HEAD"}`:                   "No commits in that range.",
	} {
		if got := hash.ReplaceAllString(run(args, ""), ""); got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
	for _, args := range []string{`{"since": "--all"}`, `{"until": "v2"}`} {
		if got := run(args, ""); !strings.HasPrefix(got, "[refused at the arguments gate]") {
			t.Errorf("%s: got %q", args, got)
		}
	}
}
