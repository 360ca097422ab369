package hook

import (
	"encoding/json"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func eventOf(a Agent, mode string, input any) *strings.Reader {
	return strings.NewReader(fixture.JSON(map[string]any{
		"hook_event_name": a.Event, "tool_name": a.Tools[0], "cwd": "/no/such project", "permission_mode": mode, "tool_input": input,
	}))
}

func TestTheShellGetsTheTextAsItWas(t *testing.T) {
	pieces := rapid.OneOf(rapid.StringMatching(`[^\x00]{1,4}`), rapid.SampledFrom([]string{
		"'", "''", `"`, `\`, `\'`, "\n", "\r\n", " ", "$HOME", "$(echo x)", "`echo x`", "!", "*", "~", "=", "#", ";", "&", "--", "-c", "{a,b}", "\u2028",
	}))
	property.Check(t, func(t *rapid.T) {
		agent := rapid.SampledFrom(agents).Draw(t, "agent")
		text := strings.Join(rapid.SliceOfN(pieces, 1, 12).Draw(t, "text"), "")
		input := map[string]any{"command": text, "timeout": json.Number("12345678901234567890"), "Command": text, "more": []any{true, nil}}
		call, err := agent.Read(eventOf(agent, "default", input))
		if err != nil {
			t.Fatal(err)
		}
		args := Launcher{Binary: "/it's/cordon", Flags: []string{"--in", "a b"}}.runFor(call)
		answer, err := call.Allow(args, "")
		if err != nil {
			t.Fatal(err)
		}
		var sent struct {
			HookSpecificOutput struct {
				UpdatedInput map[string]any
				ToolInput    map[string]any `json:"tool_input"`
			}
		}
		decoder := json.NewDecoder(strings.NewReader(fixture.JSON(answer)))
		if decoder.UseNumber(); decoder.Decode(&sent) != nil {
			t.Fatal("the answer is not JSON")
		}
		updated := sent.HookSpecificOutput.UpdatedInput
		if updated == nil {
			updated = sent.HookSpecificOutput.ToolInput
		}
		if input["command"] = updated["command"]; !reflect.DeepEqual(updated, input) {
			t.Fatalf("the other fields became %v", updated)
		}
		for _, shell := range []string{"bash", "sh"} {
			out, err := exec.Command(shell, "-c", `printf '%s\0' `+updated["command"].(string)).Output()
			want := []string{"/it's/cordon", "hook", "run", "--in", "a b", "--", call.Workspace, text, ""}
			if got := strings.Split(string(out), "\x00"); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%s read %q (%v), want %q", shell, got, err, want)
			}
		}
	})
}

func TestOnlyTheExactCommandElevates(t *testing.T) {
	for command, want := range map[string]bool{
		"cordon elevate k3v7x2mq7aab": true, " cordon elevate k3v7x2mq7aab\n": true,
		"cordon elevate ": false, "cordon elevate --yes": false, "cordon elevate k3v7 --yes": false, "cordon elevate k3v7;id": false,
		"cordon elevate k3v7\nid": false, "./cordon elevate k3v7": false, "X=1 cordon elevate k3v7": false, "cordon elevate a$(id)b": false,
	} {
		if _, got := (&Call{Command: command}).Elevates(); got != want {
			t.Errorf("%q elevates: %v", command, got)
		}
	}
}

func TestOnlyAPersonIsAsked(t *testing.T) {
	for _, entry := range []string{"cli", "sdk-cli", "sdk-ts", ""} {
		t.Setenv("CLAUDE_CODE_ENTRYPOINT", entry)
		for _, agent := range agents {
			for mode, attended := range map[string]bool{"default": true, "acceptEdits": true, "bypassPermissions": false, "auto": false, "plan": false, "dontAsk": false, "": false} {
				call, err := agent.Read(eventOf(agent, mode, map[string]any{"command": "true"}))
				fixture.Must(t, err)
				if call.Prompts != (attended && entry == "cli" && agent.Name == "claude") {
					t.Errorf("%s in mode %q from %q prompts: %v", agent.Name, mode, entry, call.Prompts)
				}
			}
		}
	}
}

func TestAFailedReadIsAnError(t *testing.T) {
	if call, err := agents[0].Read(iotest.ErrReader(iotest.ErrTimeout)); call != nil || err == nil {
		t.Errorf("got %v, %v", call, err)
	}
}
