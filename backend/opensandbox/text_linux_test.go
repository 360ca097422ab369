package opensandbox

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

// odd draws text with no NUL, rich in what a shell acts on. None of it names a program.
func odd() *rapid.Generator[string] {
	special := rapid.SampledFrom([]string{"'", `"`, `\`, "$", "$HOME", "$(:)", "`:`", "\n", "\r", " ", "*", "~", "#", "!", ";", "=", "-", "%s", "🙂", `'\''`})
	high := rapid.Map(rapid.OneOf(rapid.ByteRange(1, 31), rapid.ByteMin(127)), func(b byte) string { return string([]byte{b}) })
	return rapid.Map(rapid.SliceOfN(rapid.OneOf(special, high), 0, 12), func(parts []string) string { return strings.Join(parts, "") })
}

func TestQuotedWordsStayText(t *testing.T) {
	dir := t.TempDir()
	property.Check(t, func(t *rapid.T) {
		args, value := rapid.SliceOfN(odd(), 1, 5).Draw(t, "args"), odd().Draw(t, "value")
		name := "V" + strings.ReplaceAll(odd().Draw(t, "name"), "=", "")
		for _, shell := range []string{"sh", "bash"} {
			for want, words := range map[string][]string{
				strings.Join(args, "\x00") + "\x00": append([]string{"printf", `%s\0`}, args...),
				value + "\n":                        {"printenv", name},
			} {
				cmd := exec.CommandContext(t.Context(), shell, "-c", commandLine(cordon.Command{Args: words, Dir: dir, Env: []string{name + "=" + value}}))
				cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "LANG=C.UTF-8"}
				if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
					t.Fatalf("%s: want %q, got %q and %v", shell, want, got, err)
				}
			}
		}
	})
}

func TestOutputIsExactThoughTheDaemonSplitsLines(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	for _, text := range []string{"", "no newline", "\n\na\n\n", "a\rb\r\n\r", "\xff", frame(0, "") + "\n", strings.Repeat("long", 30_000)} {
		// Twice, as no one argument can be as long as the daemon's command would then be.
		if result := r.works(`printf %s "$0"; printf %s "$1" >&2`, text, text); result.Stdout != text || result.Stderr != text {
			t.Errorf("want %.40q, got %.40q and %.40q", text, result.Stdout, result.Stderr)
		}
	}
}

func TestOddNamesGoInAndComeBack(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	names := []string{"$HOME", "-rf", "a\nb", `a\b`, "  a  b ", "\xff", "'", "*", "a=b", strings.Repeat("n", 250)}
	for _, name := range names {
		fixture.Must(t, os.WriteFile(r.Workspace+"/"+name, []byte("#!/bin/sh\n"), 0o755))
	}
	if result := r.run(cordon.Command{Args: []string{"./a=b"}}); result.ExitCode != 0 || result.Stdout != "" || len(result.Changed) != 0 {
		t.Errorf("got %s", fixture.JSON(result))
	}
	result := r.works(`for name; do printf %s "$name" >>"./$name"; done`, append([]string{"bash"}, names...)...)
	for _, name := range names {
		if got, _ := os.ReadFile(r.Workspace + "/" + name); string(got) != "#!/bin/sh\n"+name || !slices.Contains(result.Changed, name) {
			t.Errorf("%q has %q", name, got)
		}
		fixture.Must(t, os.Remove(r.Workspace+"/"+name))
	}
	r.works(`test "$(ls -A)" = a.txt; mkdir closed; echo x >closed/f; chmod 0 closed/f closed`)
	r.Sh("chmod u+r closed/f; grep -qx x closed/f")
}
