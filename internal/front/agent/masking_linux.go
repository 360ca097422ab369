package agent

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/policy/mask"
)

// masked returns the real file with stand-ins for its secrets.
func (k *keyring) masked(c *fileCopy) *document {
	d := c.original.clone()
	d.replaceStrings(func(key keyPath, text string) string {
		if standIn := k.knownStandIn(text); standIn != "" {
			return standIn
		}
		shown := c.withoutSecrets(key, text)
		if strings.HasPrefix(shown, "masked") && shown != text {
			return k.standInFor(c.Name+":"+key.String(), text)
		}
		return shown
	})
	return d
}

// knownStandIn also takes the end of a key, by which Claude Code remembers that the person has approved it.
func (k *keyring) knownStandIn(text string) string {
	const shortestEnd = 16
	for value, standIn := range k.standIns {
		if value == text || len(text) >= shortestEnd && strings.HasSuffix(value, text) {
			return standIn[len(value)-len(text):]
		}
	}
	return ""
}

func cannotBeSecret(text string) bool {
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		return true
	}
	// A URL may have both a variable and a login.
	isReference := referenceIn(text) != "" && !strings.Contains(text, "@")
	return isPlaceholder(text) || isReference || strings.HasPrefix(text, "{file:")
}

// withoutSecrets masks one string as every settings file is masked. It goes by the string's own name and not by
// those above it, as the agent has to work with the rest, such as the settings of a project called token-service.
func (c *fileCopy) withoutSecrets(key keyPath, text string) string {
	if cannotBeSecret(text) {
		return text
	}
	name := key[len(key)-1]
	if key.within(c.Secrets) {
		name = "secret"
	}
	encoded, _ := json.Marshal(map[string]string{name: text})
	masked, err := mask.Apply(mask.JSON, encoded)
	var decoded map[string]string
	if err != nil || json.Unmarshal(masked, &decoded) != nil || len(decoded) != 1 {
		return "masked"
	}
	for _, value := range decoded { // the name may have been masked too
		text = value
	}
	return text
}

// isNewSecret reports whether the agent has stored a token that is none of Cordon's stand-ins.
func (k *keyring) isNewSecret(c *fileCopy, changed change) bool {
	text, _ := changed.is.(string)
	if text == "" || !c.Login && !changed.key.within(c.Secrets) {
		return false
	}
	for _, l := range k.logins {
		if l.hasGiven(text) {
			return false
		}
	}
	for _, standIn := range k.standIns {
		if standIn == text {
			return false
		}
	}
	return c.withoutSecrets(changed.key, text) != text
}
