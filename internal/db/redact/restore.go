package redact

import (
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
)

func namedMask(name string) string { return "[redacted:" + name + "]" }

// Named returns the secret variables of env whose values are in one of the texts.
func Named(env []string, texts ...string) (names []string) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if len(value) < minSecret || !environ.SecretName(name) || slices.Contains(names, name) {
			continue
		}
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, value) }) {
			names = append(names, name)
		}
	}
	return names
}

// Restorer returns the way to put the values of these variables back. Any other
// mask stays, as a command can spell one out to fish for a secret.
func Restorer(names, env []string) func(string) string {
	var pairs []string
	for _, name := range names {
		pairs = append(pairs, namedMask(name), environ.Get(env, name))
	}
	return strings.NewReplacer(pairs...).Replace
}
