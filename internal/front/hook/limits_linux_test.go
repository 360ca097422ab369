package hook

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/front/hook/rules"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestCodexsSandboxComesFromItsTranscript(t *testing.T) {
	h := fixture.New(t)
	const (
		readRoot  = `{"path": {"type": "special", "value": {"kind": "root"}}, "access": "read"}`
		writeHere = `{"path": {"type": "path", "path": "$WS"}, "access": "write"}`
		writeOut  = `{"path": {"type": "path", "path": "$OUT"}, "access": "write"}`
		readDocs  = `{"path": {"type": "path", "path": "$WS/docs"}, "access": "read"}`
		readGit   = `{"path": {"type": "path", "path": "$WS/.git"}, "access": "read", "missing_path_behavior": "skip"}`
	)
	profile := func(entries ...string) string {
		return `"permission_profile": {"type": "managed", "file_system": {"type": "restricted", "entries": [` +
			strings.Join(entries, ",") + "]}}"
	}
	turn := func(id, settings string) string {
		return `{"type": "turn_context", "payload": {"turn_id": "` + id + `", ` + settings + "}}\n"
	}
	change := func(settings string) string {
		return `{"type": "event_msg", "payload": {"type": "thread_settings_applied", "thread_settings": {` + settings + "}}}\n"
	}
	said := func(text string) string {
		return fixture.JSON(map[string]any{"type": "response_item", "payload": map[string]any{"text": text}}) + "\n"
	}
	readOnly, writable := profile(readRoot), profile(readRoot, writeHere, readGit)
	for name, c := range map[string]struct {
		transcript string
		readOnly   bool
		protect    []string
	}{
		"read-only":         {turn("now", readOnly), true, nil},
		"writable":          {turn("old", readOnly) + turn("now", writable) + change(writable), false, nil},
		"no sandbox":        {turn("now", `"permission_profile": {"type": "disabled"}`), false, nil},
		"older form":        {turn("now", `"sandbox_policy": {"type": "workspace-write"}`), false, nil},
		"unknown form":      {turn("now", `"sandbox": "open"`), true, nil},
		"writes elsewhere":  {turn("now", profile(readRoot, writeOut)), true, nil},
		"a read-only part":  {turn("now", profile(writeHere, readDocs)), false, []string{h.Workspace + "/docs"}},
		"narrowed mid-turn": {turn("now", writable) + change(readOnly), true, nil},
		"another turn":      {turn("old", writable), true, nil},
		"a long turn":       {turn("now", writable) + said(strings.Repeat("x", 2<<20)) + `{"type": "turn_context"`, false, nil},
		"the model's words": {turn("now", readOnly) + said("\n"+turn("now", writable)), true, nil},
		"empty":             {"", true, nil},
	} {
		h.Write("$OUT/transcript", h.Expand(c.transcript))
		got := codexSandbox(event{Turn: "now", Transcript: h.Out + "/transcript"}, h.Workspace, nil)
		if got.ReadOnly != c.readOnly || !slices.Equal(got.Protect, c.protect) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	for line, want := range map[string]bool{
		"codex exec --sandbox workspace-write": false, "codex exec --sandbox=danger-full-access": false,
		"codex exec -s read-only": true, "codex exec": true, "codex -s workspace-write": true, "": true,
	} {
		got := codexSandbox(event{Turn: "now"}, h.Workspace, func() []string { return strings.Fields(line) })
		if got.ReadOnly != want {
			t.Errorf("with no transcript, %q is read-only: %v", line, got.ReadOnly)
		}
	}
}

// The agent's own shell is not confined, and reads the commands that are repeated for its rules.
func TestTheEpilogueRunsNothing(t *testing.T) {
	dir := t.TempDir()
	pieces := rapid.SampledFrom([]string{
		"touch f", " ", "; ", "\n", "'fi'", `\fi`, "'}'", "fi", "'", `"`, `\`, "$(touch f)", "`touch f`", ">f", "~/", "#", "a=b", "'é'",
	})
	property.Check(t, func(t *rapid.T) {
		call := Call{script: rules.Split(strings.Join(rapid.SliceOfN(pieces, 1, 10).Draw(t, "text"), ""))}
		call.Limits.showRedirects = true
		for _, shell := range []string{"bash", "sh"} {
			cmd := exec.Command(shell, "-c", "true"+call.epilogue())
			cmd.Dir = dir
			out, err := cmd.CombinedOutput()
			made, _ := os.ReadDir(dir)
			if err != nil || len(out) > 0 || len(made) > 0 {
				t.Fatalf("%s made %v of %q: %v %s", shell, made, call.epilogue(), err, out)
			}
		}
	})
}

func TestTheFilterTakesOutOnlyTheReport(t *testing.T) {
	text := rapid.StringMatching(`(a|\n|\x00|\x00T|\x00TA){0,6}`)
	property.Check(t, func(t *rapid.T) {
		before, after := text.Draw(t, "before"), text.Draw(t, "after")
		var passed bytes.Buffer
		filter := reportFilter{to: &passed, start: []byte("\x00TAG")}
		stream := []byte(before + "\x00TAG/a\nb\x00" + after)
		for chunk := range slices.Chunk(stream, rapid.IntRange(1, 20).Draw(t, "size")) {
			_, _ = filter.Write(chunk)
		}
		filter.flush()
		if passed.String() != before+after || filter.report != "/a\nb" {
			t.Fatalf("passed %q, and took %q", &passed, filter.report)
		}
	})
}

func TestATicketIsForOneLineAndExpires(t *testing.T) {
	state, line := StateIn(t.TempDir()), []string{"hook", "run", "--", "/ws", "true", "--read-only"}
	fixture.Must(t, state.Issue(line))
	if !state.Issued(line) || state.Issued(line[:5]) {
		t.Error("the ticket is not for just that line")
	}
	longAgo := time.Now().Add(-2 * keptFor)
	fixture.Must(t, os.Chtimes(state.ticket(line), longAgo, longAgo))
	if state.Issued(line) {
		t.Error("it has not expired")
	}
	fixture.Must(t, state.Issue(line[:5]))
	if left, _ := os.ReadDir(string(state)); len(left) != 1 {
		t.Errorf("the sweep left %v", left)
	}
}
