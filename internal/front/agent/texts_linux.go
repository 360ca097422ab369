package agent

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"unicode"

	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/front/hook/settings"
)

// fill replaces a profile's placeholders. escape fits their values to the text around them.
func (h *Home) fill(text string, escape func(string) string) string {
	first := ""
	if len(h.places) > 0 {
		first = h.ownPath(h.places[0].own)
	}
	return strings.NewReplacer(
		"{cordon}", escape(hook.Quote(h.Inside())),
		"{private}", escape(h.Dir),
		"{dir}", escape(first),
	).Replace(text)
}

// added returns what the profile adds to a copy.
func (h *Home) added(c *fileCopy) map[string]any {
	return mapLeaves(c.Add, func(leaf any) any {
		if text, ok := leaf.(string); ok {
			return h.fill(text, asItIs)
		}
		return leaf
	}).(map[string]any)
}

func asItIs(text string) string { return text }

// inQuotes is for a string between double quotes, in TOML, JSON or JavaScript.
func inQuotes(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

// writeTexts writes what the agent can only read.
func (h *Home) writeTexts() error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	_ = os.Remove(h.Inside()) // it may lead to another binary
	failures := []error{os.Symlink(binary, h.Inside())}
	texts := map[string]string{}
	for name, text := range h.Texts {
		texts[name] = h.fill(text, inQuotes)
	}
	if h.Hook == "opencode" {
		texts["shell.js"] = settings.OpencodePlugin(hook.Launcher{Binary: h.Inside(), Wait: hook.UsualWait})
	}
	for name, text := range texts {
		failures = append(failures, os.WriteFile(h.Dir+"/"+name, []byte(text), 0o600))
	}
	return errors.Join(failures...)
}

// trustCodexHooks does in Codex's config what a person does with /hooks, for Cordon's hooks alone.
// Codex ties that trust to a file's path, so the person's own trust moves along with the files.
func (h *Home) trustCodexHooks(c *fileCopy, config *document) {
	trust := keyPath{"hooks", "state"}
	ownDir := h.ownPath(c.place.own)
	for _, name := range config.keys(trust) {
		if rest, moved := strings.CutPrefix(name, c.place.real+"/"); moved {
			config.set(append(trust, ownDir+"/"+rest), config.value(append(trust, name)))
		}
	}
	file := h.copies["hooks.json"]
	if file == nil {
		return
	}
	events, _ := h.added(file)["hooks"].(map[string]any)
	for event, added := range events {
		theirs, _ := file.original.value(keyPath{"hooks", event}).([]any)
		groups, _ := added.([]any)
		for i, group := range groups {
			name := fmt.Sprintf("%s:%s:%d:0", h.ownPath(file.own()), snakeCase(event), len(theirs)+i)
			config.set(append(trust, name), map[string]any{"trusted_hash": codexHash(event, group)})
		}
	}
}

func snakeCase(name string) (snake string) {
	for _, letter := range name {
		if unicode.IsUpper(letter) && snake != "" {
			snake += "_"
		}
		snake += string(unicode.ToLower(letter))
	}
	return snake
}

// codexHash is that of a group of hooks as JSON with sorted keys.
func codexHash(event string, group any) string {
	fields, _ := group.(map[string]any)
	identity := map[string]any{"event_name": snakeCase(event)}
	maps.Copy(identity, fields)
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(identity) // it is plain data
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.TrimSpace(text.String()))))
}
