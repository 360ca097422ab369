package mask

import (
	"crypto/sha256"
	"strings"
)

const (
	digits    = "0123456789"
	lowercase = "abcdefghijklmnopqrstuvwxyz"
	uppercase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// minValue is the size below which a stand-in could occur by chance.
	minValue = 6
	// separators keep their places, as clients split a value at them.
	separators = "-_.:="
)

// knownPrefixes say what kind of token follows. A longer one comes before its own start.
var knownPrefixes = []string{
	"github_pat_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "glpat-", "npm_", "rubygems_", "hf_", "dckr_pat_",
	"pypi-AgEIcHlwaS5vcmc", "pypi-AgENdGVzdC5weXBpLm9yZw", "pypi-",
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-or-v1-", "sk-", "gsk_", "xai-",
	"sk_live_", "sk_test_", "rk_live_", "rk_test_", "xoxb-", "xoxp-", "xapp-", "AKIA", "ASIA", "AIza", "ya29.",
	"hvs.", "dop_v1_", "lin_api_", "SG.", "Bearer ", "Basic ",
}

// SameShape returns text with the length, the prefix, the separators and the alphabet of a value. The rest
// depends on the name alone, so what one run has saved in a file still works in the next.
func SameShape(name, value string) string {
	start := len(PublicStart(value))
	alphabet := alphabetOf(value[start:])
	standIn := []byte(value)
	keepsSeparators := countOthers(value[start:]) >= minValue
	state := sha256.Sum256([]byte("cordon stand-in " + name))
	for i := start; i < len(standIn); i++ {
		state = sha256.Sum256(state[:])
		if !keepsSeparators || strings.IndexByte(separators, value[i]) < 0 {
			standIn[i] = alphabet[int(state[0])%len(alphabet)]
		}
	}
	return string(standIn)
}

func countOthers(text string) (n int) {
	for _, c := range []byte(text) {
		if strings.IndexByte(separators, c) < 0 {
			n++
		}
	}
	return n
}

// PublicStart returns the part of a value that clients look at, and that lets nobody in.
func PublicStart(value string) string {
	// A JSON Web Token's header and claims, which are of no use without the signature.
	parts := strings.Split(value, ".")
	if len(parts) == 3 && strings.HasPrefix(value, "eyJ") && len(parts[2]) >= 32 {
		return strings.TrimSuffix(value, parts[2])
	}
	for _, prefix := range knownPrefixes {
		if strings.HasPrefix(value, prefix) && len(value) >= len(prefix)+minValue {
			return prefix
		}
	}
	return ""
}

func alphabetOf(text string) (alphabet string) {
	const longEnough = 16
	for _, hex := range []string{digits, digits + "abcdef", digits + "ABCDEF"} {
		if len(text) >= longEnough && strings.Trim(text, hex+separators) == "" {
			return hex
		}
	}
	for _, class := range []string{digits, lowercase, uppercase} {
		if strings.ContainsAny(text, class) || len(text) < longEnough {
			alphabet += class
		}
	}
	if alphabet == "" {
		return lowercase
	}
	return alphabet
}
