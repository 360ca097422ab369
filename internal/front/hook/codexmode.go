package hook

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// A codexRecord is a line of the transcript that Codex keeps of a session.
type codexRecord struct {
	Type    string
	Payload struct {
		codexSettings
		Type    string
		Turn    string        `json:"turn_id"`
		Changed codexSettings `json:"thread_settings"`
	}
}

// codexSettings has the sandbox in its present form, a profile, and in its older one.
type codexSettings struct {
	Policy  struct{ Type string } `json:"sandbox_policy"`
	Profile struct {
		Type  string
		Files struct {
			Type    string
			Entries []codexEntry
		} `json:"file_system"`
	} `json:"permission_profile"`
}

type codexEntry struct {
	Access string
	Path   struct {
		Path  string
		Value struct{ Kind, Subpath string }
	}
	// IfMissing is set on the entries that Codex adds itself, such as .git.
	IfMissing string `json:"missing_path_behavior"`
}

// codexSandbox returns what Codex's own sandbox would keep a command from
// changing. The event does not say, so this asks the session's transcript.
func codexSandbox(e event, workspace string, agentArgs func() []string) Limits {
	settings := readTranscript(e.Transcript, e.Turn)
	var limits Limits
	for _, s := range settings {
		limits.ReadOnly = limits.ReadOnly || !s.mayWrite(workspace)
		limits.Protect = append(limits.Protect, s.readOnlyIn(workspace)...)
	}
	slices.Sort(limits.Protect)
	limits.Protect = slices.Compact(limits.Protect)
	if len(settings) > 0 || e.Turn == "" { // with no turn, no model is calling
		return limits
	}
	// A subagent can have a sandbox of its own.
	if e.Transcript == "" && e.Subagent == "" && startedWritable(agentArgs()) {
		return limits
	}
	return Limits{
		ReadOnly: true,
		Warning: "the workspace is read-only, as no transcript says which sandbox this Codex session has; " +
			"start it without --ephemeral, or as `codex exec --sandbox workspace-write`",
	}
}

// startedWritable is true of a `codex exec`, whose sandbox cannot change, that was told to allow writing.
func startedWritable(args []string) bool {
	if !slices.Contains(args, "exec") {
		return false
	}
	if slices.Contains(args, "--dangerously-bypass-approvals-and-sandbox") || slices.Contains(args, "--yolo") {
		return true
	}
	modes := flagValues(args, "--sandbox", "-s")
	return len(modes) == 1 && isWritableMode(modes[0])
}

func isWritableMode(mode string) bool {
	return slices.Contains([]string{"workspace-write", "danger-full-access", "external-sandbox"}, mode)
}

// mayWrite is false for anything that it does not know.
func (s codexSettings) mayWrite(workspace string) bool {
	switch s.Profile.Type {
	case "":
		return isWritableMode(s.Policy.Type)
	case "disabled", "external":
		return true
	}
	if s.Profile.Files.Type == "unrestricted" {
		return true
	}
	// The entry nearest above the workspace decides.
	var nearest string
	writable := false
	for _, entry := range s.Profile.Files.Entries {
		place := entry.place(workspace)
		if place == "" || !paths.Within(workspace, place) || len(place) < len(nearest) {
			continue
		}
		writable = entry.Access == "write" || writable && place == nearest
		nearest = place
	}
	return writable
}

// readOnlyIn lists the places in the workspace that the person's own profile keeps from being changed.
func (s codexSettings) readOnlyIn(workspace string) (places []string) {
	for _, entry := range s.Profile.Files.Entries {
		place := entry.place(workspace)
		inside := place != "" && place != workspace && paths.Within(place, workspace)
		if inside && entry.Access != "write" && entry.IfMissing == "" {
			places = append(places, place)
		}
	}
	return places
}

// place is empty for a pattern, and for a special place such as the temp folder.
func (e codexEntry) place(workspace string) string {
	switch {
	case e.Path.Path != "":
		return paths.Canonical(e.Path.Path)
	case e.Path.Value.Kind == "root":
		return "/"
	case e.Path.Value.Kind == "project_roots":
		return paths.Join(workspace, e.Path.Value.Subpath)
	}
	return ""
}

// readTranscript returns the settings with which a turn began, and the latest
// if they have changed since. It returns none if it cannot tell.
func readTranscript(path, turn string) []codexSettings {
	const (
		firstWindow = 256 << 10
		lastWindow  = 256 << 20
	)
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil
	}
	// A transcript can be very long, and the turn is near its end.
	for window := int64(firstWindow); window <= lastWindow; window *= 4 {
		tail := make([]byte, min(window, size))
		if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
			return nil
		}
		if window < size {
			_, tail, _ = bytes.Cut(tail, []byte("\n")) // the end of a line could be the model's text
		}
		settings := settingsOfTurn(tail, turn)
		if settings != nil || window >= size {
			return settings
		}
	}
	return nil
}

func settingsOfTurn(lines []byte, turn string) (settings []codexSettings) {
	for line := range bytes.Lines(lines) {
		// Decoding every line would take much longer.
		if !bytes.Contains(line, []byte(`"turn_context"`)) && !bytes.Contains(line, []byte(`"thread_settings"`)) {
			continue
		}
		var record codexRecord
		if json.Unmarshal(line, &record) != nil {
			continue // Codex may be writing it
		}
		payload := record.Payload
		ofTurn := payload.Turn == turn || payload.Turn == "" || turn == ""
		switch {
		case record.Type == "turn_context" && ofTurn:
			settings = []codexSettings{payload.codexSettings}
		case record.Type == "event_msg" && payload.Type == "thread_settings_applied" && settings != nil:
			settings = append(settings[:1], payload.Changed)
		}
	}
	return settings
}
