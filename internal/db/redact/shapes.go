package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A shape is compiled and tried only on text that holds one of its hints.
type shape struct {
	hints   []string
	pattern func() *regexp.Regexp
}

func shaped(pattern string, hints ...string) shape {
	return shape{hints, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

// tokens are secrets by their own look.
var tokens = []shape{
	shaped(`cordon_[0-9a-f]{64}`, "cordon_"),
	shaped(`\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|pypi-|hf_|AIza)[A-Za-z0-9][\w-]{19,}`,
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "sk-", "k_live_", "pypi-", "hf_", "AIza"),
	shaped(`\bnpm_[A-Za-z0-9]{20,}`, "npm_"),
	shaped(`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`, "AKIA", "ASIA"),
	shaped(`\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}`, "eyJ"),
}

// logins are secrets by what stands around them.
var logins = []shape{
	shaped(`(?P<keep>-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)`+
		`(?:(?:\s|\\n)+(?:[\w-]+: \S+|[A-Za-z0-9+/=]{16,}|[A-Za-z0-9+/]+=+))+`, "PRIVATE KEY"),
	shaped(`(?P<keep>://[^\s/:@]*:)[^\s/'"]+(?P<after>@)`, "://"),
	shaped(`(?i)(?P<keep>authorization: *(?:[a-z]+ +)?|\bbearer +)[\w.~+/=-]{8,}`,
		"uthorization:", "earer ", "UTHORIZATION:"),
	shaped(`(?P<keep>[Cc]ookie: *)[\w-]+=[^\s;'"]*(?:; *[\w-]+=[^\s;'"]*)*`, "ookie:"),
	shaped(`(?P<keep>(?:^|\s)(?:-u|--user) ['"]?[^\s:'"]*[^\s\d:'"][^\s:'"]*:)[^\s'";&|]+`, "-u ", "--user "),
	shaped(`(?m)(?P<keep>(?:^\s*|\b(?:login|machine) \S+ +)password +)\S+(?P<after>\s*$| +login )`, "password "),
}

func maskShapes(text string, shapes []shape) string {
	for _, s := range shapes {
		if slices.ContainsFunc(s.hints, func(hint string) bool { return strings.Contains(text, hint) }) {
			text = s.pattern().ReplaceAllString(text, "${keep}"+mask+"${after}")
		}
	}
	return text
}
