package agent

import (
	"encoding/json"
	"errors"
	"os"
	"strings"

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

// additions returns what the profile adds to a copy.
func (h *Home) additions(c *fileCopy) map[string]any {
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
