package settings

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/tailscale/hujson"
	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

// someSettings draws a file with or without each part of the way to the hook, in any layout.
func someSettings(t *rapid.T) string {
	gap := func() string {
		return rapid.SampledFrom([]string{"", "", "", " ", "\n", "\n\t", "\n    ", " /* note } */ ", " // note ,\n"}).Draw(t, "gap")
	}
	container := func(brackets string, items ...string) string {
		var kept []string
		for _, item := range rapid.Permutation(items).Draw(t, "order") {
			if rapid.Bool().Draw(t, "keep") {
				kept = append(kept, gap()+item+gap())
			}
		}
		if len(kept) == 0 || rapid.IntRange(0, 4).Draw(t, "comma") == 4 {
			kept = append(kept, gap())
		}
		return brackets[:1] + strings.Join(kept, ",") + brackets[1:]
	}
	text := gap()
	if rapid.IntRange(0, 9).Draw(t, "empty") != 9 {
		text += container("{}", `"z": 1.50`, `"é": "\u00e9 // {"`,
			`"hooks":`+gap()+container("{}", `"Stop": []`, `"BeforeTool":`+container("[]", `{"hooks": [{"command": "lint || exit 2"}]}`, `{"hooks": []}`,
				`{"hooks": [{"command": "/bin/other hook gemini || exit 2"}, {"command": "/bin/log && /my/cordon hook gemini || exit 2"}]}`)),
			`"tools":`+container("{}", `"sandbox": false`, `"allowed":`+container("[]", `"run_shell_command(git hook run --ignore-missing)"`, `"read_file"`))) + gap()
	}
	if rapid.Bool().Draw(t, "crlf") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return rapid.SampledFrom([]string{"", textfmt.BOM}).Draw(t, "textfmt.BOM") + text
}

func TestInitRepeatsMovesAndUndoes(t *testing.T) {
	h := fixture.New(t)
	agent, _ := hook.Find("gemini")
	path := h.Workspace + "/.gemini/settings.json"
	property.Check(t, func(t *rapid.T) {
		apply := func(binary string, undo bool) string {
			changes, err := Setup{agent, hook.Launcher{Binary: binary, Wait: hook.UsualWait}, h.Workspace, undo, h.State}.Plan()
			if err == nil {
				err = changes[0].Apply()
			}
			text, missing := os.ReadFile(path)
			if err != nil || missing != nil {
				t.Fatal(err, missing)
			}
			return string(text)
		}
		original := someSettings(t)
		h.Write(path, original)
		first := apply("/old/it's/cordon", false)
		if again := apply("/old/it's/cordon", false); again != first {
			t.Fatalf("a second init made %q of %q", again, first)
		}
		moved := apply("/new/cordon", false)
		if strings.Contains(moved, "/old/") || strings.Count(moved, "/new/cordon") != 2 || strings.Count(moved, "note") != strings.Count(original, "note") {
			t.Fatalf("a moved binary made %q", moved)
		}
		if want := strings.ReplaceAll(first, `'/old/it'\"'\"'s/cordon'`, "/new/cordon"); !reflect.DeepEqual(meaning(t, moved), meaning(t, want)) {
			t.Fatalf("got %q, want the meaning of %q", moved, want)
		}
		if strings.Contains(original, "\r\n") && strings.Count(moved, "\n") != strings.Count(moved, "\r\n") {
			t.Fatalf("line endings are mixed in %q", moved)
		}
		if undone := apply("/new/cordon", true); undone != original {
			t.Fatalf("undo made %q of %q, want %q", undone, moved, original)
		}
	})
}

func meaning(t *rapid.T, text string) (data any) {
	standard, err := hujson.Standardize([]byte(strings.TrimPrefix(text, textfmt.BOM)))
	if err != nil || json.Unmarshal(standard, &data) != nil {
		t.Fatalf("%q is not JSON: %v", text, err)
	}
	return data
}

func TestUndoLeavesWhatOthersAdded(t *testing.T) {
	agent, _ := hook.Find("claude")
	editor := layoutOf(agent, hook.Launcher{}, "").files[0]
	const ours = `{"command": "/any/cordon hook claude --in dev || exit 2"}`
	for text, want := range map[string]string{
		`{"hooks": {"PreToolUse": [{"hooks": [` + ours + `, {"command": "x"}]}]}}`:   `{"hooks": {"PreToolUse": [{"hooks": [ {"command": "x"}]}]}}`,
		`{"hooks": {"PreToolUse": [{"hooks": [` + ours + `]}], "Stop": []}, "a": 1}`: `{"hooks": { "Stop": []}, "a": 1}`,
		`{"hooks": {"PreToolUse": [{"hooks": [` + ours + `]}]}, "a": 1}`:             `{ "a": 1}`,
		"{\"hooks\": {\"PreToolUse\": [// mine\n{\"hooks\": [" + ours + "]}]}}":      "{\"hooks\": {\"PreToolUse\": [// mine\n]}}",
	} {
		if got, err := editor.remove(text); got != want || err != nil {
			t.Errorf("%s became %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestAFileThatChangedMeanwhileIsLeft(t *testing.T) {
	h := fixture.New(t)
	agent, _ := hook.Find("claude")
	changes, err := Setup{Agent: agent, Project: h.Workspace, State: h.State}.Plan()
	fixture.Must(t, err)
	h.Write(changes[0].Path, "{}")
	if err := changes[0].Apply(); err == nil || h.Sh("cat .claude/*") != "{}" {
		t.Errorf("it was replaced: %v", err)
	}
}

func TestUndoRestoresWhatSkillsCouldDo(t *testing.T) {
	agent, _ := hook.Find("claude")
	editor := layoutOf(agent, hook.Launcher{Binary: "/bin/cordon", Wait: hook.UsualWait}, "").files[0]
	const earlierHook = `"hooks": {"PreToolUse": [{"hooks": [{"command": "/bin/cordon hook claude || exit 2"}]}]}, `
	property.Check(t, func(t *rapid.T) {
		setting := rapid.SampledFrom([]string{"", `"` + skillShellKey + `": true, `, `"` + skillShellKey + `": false, `}).Draw(t, "setting")
		text := "{" + rapid.SampledFrom([]string{"", earlierHook}).Draw(t, "hook") + setting + `"a": 1}`
		for range rapid.IntRange(0, 2).Draw(t, "inits") {
			installed, err := editor.install(text)
			if err != nil || meaning(t, installed).(map[string]any)[skillShellKey] != true {
				t.Fatalf("init made %s: %v", installed, err)
			}
			text = fixture.JSON(meaning(t, installed)) // Claude Code rewrites the file
		}
		undone, err := editor.remove(text)
		if err != nil || !reflect.DeepEqual(meaning(t, undone), meaning(t, "{"+setting+`"a": 1}`)) {
			t.Fatalf("undo made %s: %v", undone, err)
		}
	})
}
