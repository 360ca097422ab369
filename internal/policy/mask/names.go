package mask

import (
	"slices"
	"strings"
)

// These are compared with a name in lower case, less its punctuation and digits.
var (
	secretParts   = []string{"token", "secret", "password", "passwd", "passphrase", "credential", "apikey", "accesskey"}
	secretEndings = []string{
		"key", "keys", "pass", "pwd", "auth", "authident", "authorization", "bearer", "httpbasic", "cookie",
		"header", "headers", "otp", "jwt", "creds", "sonarlogin",
	}
	// These endings say where a secret is kept or how it is used.
	plainEndings = []string{
		"file", "path", "dir", "store", "helper", "command", "provider", "providers", "type", "method", "mode", "envvar",
		"envkey", "url", "server", "registry", "name", "user", "email", "keyid", "limit", "tokens", "timeout", "askpass",
		"bypass", "publickey",
	}
)

// secretName reports whether a setting of this name holds a secret.
func secretName(name string) bool {
	letters := lettersOf(name)
	if endsInAny(letters, plainEndings) {
		return false
	}
	if endsInAny(letters, secretEndings) || endsInAbbreviation(name) {
		return true
	}
	return slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(letters, part) })
}

// secretChild is secretName in a tree. All below a secret's name is secret, such as
// Composer's tokens by host, except for fields such as the user's name.
func secretChild(name string, inSecret bool) bool {
	if !inSecret {
		return secretName(name) || bundlerLogin(name)
	}
	isHost := strings.Contains(name, ".")
	return isHost || !endsInAny(lettersOf(name), plainEndings)
}

// endsInAbbreviation finds the words that are too short to be told from the end of another, as in "compat".
func endsInAbbreviation(name string) bool {
	word := name[strings.LastIndexAny(name, "._-")+1:]
	if strings.EqualFold(word, "pat") || strings.EqualFold(word, "pw") {
		return true
	}
	return endsInAny(name, []string{"Pat", "Pw"})
}

// bundlerLogin reports whether name is how Bundler spells a host, whose value is the login there.
func bundlerLogin(name string) bool {
	setting, ok := strings.CutPrefix(name, "BUNDLE_")
	group, _, dotted := strings.Cut(setting, "__")
	return ok && dotted && !slices.Contains([]string{"BUILD", "GEM", "LOCAL", "MIRROR"}, group)
}

func lettersOf(name string) string {
	return strings.Map(func(c rune) rune {
		if lower := c | 0x20; 'a' <= lower && lower <= 'z' {
			return lower
		}
		return -1
	}, name)
}

func endsInAny(text string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(text, ending) })
}

// isReference reports whether a value only names a variable, as ${NPM_TOKEN}, ${env.TOKEN} and $TOKEN do.
func isReference(value string) bool {
	name, ok := strings.CutPrefix(value, "$")
	if !ok || name == "" {
		return false
	}
	if braced, ok := strings.CutPrefix(name, "{"); ok {
		name, closed := strings.CutSuffix(braced, "}")
		return closed && wordSize(strings.TrimRight(name, ":-?")) == len(strings.TrimRight(name, ":-?"))
	}
	return strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
}

func isSwitch(value string) bool {
	return len(value) <= len("false") && slices.Contains(switches, strings.ToLower(value))
}

var switches = []string{"true", "false", "yes", "no", "on", "off", "0", "1", "null", "none", "auto"}

// wordSize returns the length of the name or token that text starts with.
func wordSize(text string) int {
	for i := range len(text) {
		if !inWord(text[i]) {
			return i
		}
	}
	return len(text)
}

func inWord(c byte) bool {
	switch {
	case 'a' <= c|0x20 && c|0x20 <= 'z', '0' <= c && c <= '9':
		return true
	default:
		return c == '_' || c == '-' || c == '.'
	}
}
