package mask

import (
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

func TestAScriptKeepsItsCodeAndLosesItsSecrets(t *testing.T) {
	const code = `url "https://maven.example.test/"; username = 'me'; password = "${System.getenv("PASSWORD")}"`
	for _, line := range []string{`password 'FAKEKEY'`, `password = "FAKEKEY"`, `setPassword("FAKE\"KEY")`, `def repoToken='FAKEKEY'`} {
		original := textfmt.BOM + code + "\r\n" + line + "\r\n"
		masked, err := Apply(Script, []byte(original))
		if err != nil || !strings.Contains(string(masked), code) || len(masked) != len(original) {
			t.Errorf("%s: got %q, %v", line, masked, err)
		}
		if strings.Contains(string(masked), "FAKE") || strings.Contains(string(masked), "KEY") {
			t.Errorf("%s: got %q", line, masked)
		}
	}
}
