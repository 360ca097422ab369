package hook

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestExportedValuesAreReadAsTheyWere(t *testing.T) {
	pieces := rapid.OneOf(rapid.StringMatching(`[^\x00]{1,3}`), rapid.SampledFrom([]string{
		"'", `"`, `\`, "\n", "\r\n", " ", "$x", "`", "$'", "=", "\x1b", "\xff", "\x017", "\ndeclare -x OTHER=1\n",
	}))
	property.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "value"), "")
		cmd := exec.Command(rapid.SampledFrom([]string{"bash", "sh"}).Draw(t, "shell"), "-c", "export BARE; export -p")
		cmd.Env = []string{"A=" + value, "Z=last", rapid.SampledFrom([]string{"LANG=C", "LANG=C.UTF-8"}).Draw(t, "locale")}
		out, err := cmd.Output()
		got := parseExported(string(out))
		_, hasBare := got["BARE"]
		if err != nil || got["A"] != value || got["Z"] != "last" || hasBare || got["OTHER"] != "" {
			t.Fatalf("read %q from %q (%v)", got, out, err)
		}
	})
}

func TestOnlyWhatMayStartAScriptIsGated(t *testing.T) {
	for text, want := range map[string]string{
		"cat a.sh | bash x && ./y":                  "cat a.sh | G -- bash x && G -- ./y",
		"A=1 python3.12 x; env B=a/b nice -n 5 ./y": "A=1 G --assigns -- python3.12 x; env B=a/b nice -n 5 G --assigns -- ./y",
		"echo `sh x` \"$(node y)\"":                 "echo `G -- sh x` \"$(G -- node y)\"",
		"cat <<E\nbash x $(bash y)\nE":              "cat <<E\nbash x $(G -- bash y)\nE",
		"find . -exec bash {} +; ls | xargs -n1 sh": "find . -exec G -- bash {} +; ls | xargs -n1 G -- sh",
		". ~/x a; source <(y)":                      `. "$(G --sourced -- ~/x)" a; source <(y)`,
		"command -v bash; timeout 5 cat a/b":        "command -v bash; timeout 5 cat a/b",
		"node() { :; }; node x":                     "node() { :; }; node x",
		"bash x; (":                                 "bash x; (",
	} {
		if got := strings.ReplaceAll(gateScripts(text, "/c"), "/c hook start", "G"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// shell runs text in a bash between the listings, as a session does, and returns what it has changed.
func shell(t *testing.T, text string, exports ...string) changes {
	t.Helper()
	report, err := newReport()
	fixture.Must(t, err)
	defer report.Close()
	cmd := exec.Command("bash", "-c", listing(text))
	cmd.ExtraFiles = append(make([]*os.File, reportFD-3), report)
	fixture.Must(t, cmd.Run())
	return changesIn(readReport(report), exports)
}

func TestFunctionsLastWithTheVariablesThatTheyMention(t *testing.T) {
	c := shell(t, `KEPT='a "b'; UNMENTIONED=1; IFS=:
		a-b() { echo "$KEPT" $IFS; }; export -f a-b
		here() { cat <<E
}
a-b ()
E
		}
		readonly -f here; eval() { :; }; cordon_start() { :; }`)
	c.made = slices.DeleteFunc(c.made, func(entry string) bool { return !isShellOnly(entry) })
	want := []string{`a-b()={ echo "$KEPT" $IFS }`, "here()={ cat <<E } a-b () E }", `-KEPT=a "b`}
	sameWords := func(a, b string) bool { return slices.Equal(strings.Fields(a), strings.Fields(b)) }
	if !slices.EqualFunc(c.made, want, sameWords) {
		t.Errorf("got %q, want %q", c.made, want)
	}
}

func TestLongFunctionsDoNotCostTheVariables(t *testing.T) {
	v := Variables(t.TempDir())
	hint := v.change(shell(t, `export A=1; eval "f() { : $(printf %0100000d 0); }"`))
	if got := v.load(); !slices.Equal(got, []string{"A=1"}) || !strings.Contains(hint, "functions do not last") {
		t.Errorf("kept %.80q, and said %q", got, hint)
	}
}

func TestNoFunctionLastsWithoutItsVariables(t *testing.T) {
	v := Variables(t.TempDir())
	keys := func() (keys []string) {
		for _, entry := range v.load() {
			keys = append(keys, keyOf(entry))
		}
		return keys
	}
	c := shell(t, `readonly DIR=build; LIST=(1 2); declare -i COUNT=1; [[ a =~ a ]]
		clean() { echo "$DIR" ${BASH_REMATCH[0]} ${PIPESTATUS[0]} $FUNCNAME; }; other() { echo $LISTED; }
		z-each() { echo ${LIST[1]}; }; count() { COUNT+=1; }; all() { z-each; }`)
	v.change(c)
	want := []string{"DIR", "clean()", "other()"}
	if !slices.Equal(keys(), want) || !strings.Contains(strings.Join(c.hints, ""), "z-each") {
		t.Errorf("kept %q, and said %q", keys(), c.hints)
	}
	v.change(changes{made: []string{"-DIR=" + strings.Repeat("x", maxVariables)}, dropped: []string{"-DIR=build"}})
	if !slices.Equal(keys(), []string{"other()"}) {
		t.Errorf("with a value that is too long, kept %q", keys())
	}
}

func TestAnEarlierFunctionGoesOnceItsVariableIsAnArray(t *testing.T) {
	v := Variables(t.TempDir())
	const functions = `first() { echo "${DIRS[0]}"; }; other() { :; }; `
	v.change(shell(t, functions))
	c := shell(t, functions+`DIRS=(a b)`, v.load()...)
	v.change(c)
	kept := v.load()
	if len(kept) != 1 || keyOf(kept[0]) != "other()" || !strings.Contains(strings.Join(c.hints, ""), "first") {
		t.Errorf("kept %q, and said %q", kept, c.hints)
	}
}
