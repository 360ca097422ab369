package winproc

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

var oddWords = rapid.SliceOfN(rapid.StringOfN(rapid.SampledFrom([]rune("a \t\n\"\"\\\\%&|^!🙂")), 0, 6, -1), 0, 4)

// split reads a command line by the C runtime's rules.
func split(line string) (args []string) {
	word, begun, quoted, slashes := "", false, false, 0
	for _, r := range line + " " {
		switch {
		case r == '\\':
			slashes, begun = slashes+1, true
			continue
		case r == '"':
			word, begun = word+strings.Repeat(`\`, slashes/2)+strings.Repeat(`"`, slashes%2), true
			quoted = quoted != (slashes%2 == 0)
		case quoted || r != ' ' && r != '\t':
			word, begun = word+strings.Repeat(`\`, slashes)+string(r), true
		case begun:
			args, word, begun = append(args, word+strings.Repeat(`\`, slashes)), "", false
		}
		slashes = 0
	}
	return args
}

func TestArgumentsComeBackAsTheyWere(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		args := oddWords.Draw(t, "args")
		_, line, err := commandLine("", `C:\a b\p.exe`, args)
		if got := split(line); err != nil || got[0] != `C:\a b\p.exe` || !slices.Equal(got[1:], args) {
			t.Fatalf("%s is read as %q: %v", line, got, err)
		}
	})
}

func TestABatchFileGetsNothingThatCmdWouldActOn(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		args := oddWords.Draw(t, "args")
		start, line, err := commandLine("shell", `C:\a&b\npm.CMD`, args)
		if (err != nil) != strings.ContainsAny(strings.Join(args, ""), "\"%\n") {
			t.Fatalf("got %v", err)
		} else if err != nil {
			return
		}
		text := strings.TrimSuffix(strings.TrimPrefix(line, `"shell" /d /v:off /s /c "`), `"`)
		for i, part := range strings.Split(text, `"`) {
			if i%2 == 0 && strings.ContainsAny(part, "&|^") {
				t.Fatalf("%s has %q outside quotes", line, part)
			}
		}
		if start != "shell" || !slices.Equal(split(text)[1:], args) {
			t.Fatalf("got %s and %s", start, line)
		}
	})
}

func TestShellTextGoesAsItIs(t *testing.T) {
	if _, line, err := commandLine("", `C:\cmd.exe`, []string{"/d", "/c", `echo "a\" & b`}); line != `"C:\cmd.exe" /d /s /c "echo "a\" & b"` || err != nil {
		t.Errorf("got %s and %v", line, err)
	}
	for _, text := range []string{"a\nb", "a\x00", strings.Repeat("🙂", maxLine/2)} {
		if _, _, err := commandLine("", "cmd.exe", []string{"/c", text}); err == nil {
			t.Errorf("%.20q was taken", text)
		}
	}
}

func TestTheEnvironmentIsSortedAndHasEachNameOnce(t *testing.T) {
	for want, env := range map[string][]string{"a=1\x00A1=2\x00PATH=new\x00\x00": {"Path=old", "A1=2", "a=1", "PATH=new"}, "\x00\x00": nil, "": {"a=\x00b=1"}} {
		if got, _ := block(env); string(utf16.Decode(got)) != want {
			t.Errorf("%q: got %q", env, string(utf16.Decode(got)))
		}
	}
}
