package agent

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"unicode"
)

// trustCodexHooks does in Codex's config what a person does with /hooks, for Cordon's hooks alone.
// Codex ties that trust to a file's path, so the person's own trust moves along with the files.
func (h *Home) trustCodexHooks(c *fileCopy) {
	config, trust := c.base, keyPath{"hooks", "state"}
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
	events, _ := h.additions(file)["hooks"].(map[string]any)
	for event, added := range events {
		theirs, _ := file.original.value(keyPath{"hooks", event}).([]any)
		groups, _ := added.([]any)
		for i, group := range groups {
			name := fmt.Sprintf("%s:%s:%d:0", h.ownPath(file.own()), snakeCase(event), len(theirs)+i)
			config.set(append(trust, name), map[string]any{"trusted_hash": codexHash(event, group)})
			c.added = append(c.added, append(trust, name))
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
