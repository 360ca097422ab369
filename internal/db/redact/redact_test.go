package redact

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

const fake = "Fake0Fake0Fake0Fake0Fake0"

func TestSecretsAreTakenOut(t *testing.T) {
	check := func(text string, redact func(string) string) {
		if got := redact(strings.ReplaceAll(text, "%", fake)); strings.Contains(got, fake) || !strings.Contains(got, mask) {
			t.Errorf("%s became %s", text, got)
		}
	}
	for _, text := range []string{
		"DB_PASSWORD=% run", `export API_KEY="% and more"`, "PASSWORD='$%'", "tool --token % x", "tool --api-key=%", `{"client_secret" : "%"}`,
		`{'accessKey':'%'}`, "curl -H 'Authorization: Bearer %'", "curl -H 'X-Api-Key: %'", "Cookie: a=b; id=%", "curl -u me:%",
		"https://user:a@%@example.test/", "https://example.test/?access_token=%&a=b", "ghp_%", "sk-%", "npm_%", "eyJ%.%.%",
		"-----BEGIN OPENSSH PRIVATE KEY-----\n%\r\n%\n-----END OPENSSH PRIVATE KEY-----", "machine example.test login me password %",
	} {
		check(text, New(nil).Output)
		check(text, func(text string) string { return New(nil).Args([]string{text})[0] })
	}
	for _, text := range []string{"aws_secret_access_key = %", "oauth_token: %", "  password %\n"} {
		check(text, New(nil).Output)
	}
	if got := New(nil).Args([]string{"tool", "--token", "abc", "-u", "me:pw"}); got[2] != mask || got[4] != mask {
		t.Errorf("got %q", got)
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	args := strings.Fields("tool --keep-going everything --no-auth README.md --sort-key created --token-file path/to/it -u 1000:1000")
	r := New(args, []string{"HOME=/home/someone", "USE_TOKEN=true", "KEYBOARD=qwerty-us"})
	const text = "true /home/someone qwerty-us everything TOKEN=$FROM_ENV --password --verbose https://example.test:8080/a@b task-list a=b\n--- PASS: TestX"
	if got := r.Output(text); got != text || !slices.Equal(r.Args(args), args) {
		t.Errorf("got %s and %q", got, r.Args(args))
	}
}

func TestACommandCannotBlankWhatItDid(t *testing.T) {
	for _, script := range []string{`: "-----BEGIN PRIVATE KEY-----"; rm important.txt`, ": KEY=important.txt; rm important.txt", `KEY="x$(rm important.txt)"`} {
		r := New([]string{script})
		if got := r.Args([]string{script})[0]; !strings.Contains(got, "rm important.txt") || r.Name("important.txt") != "important.txt" {
			t.Errorf("got %s", got)
		}
	}
}

func TestAKnownSecretIsFoundAnywhere(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z0-9][A-Z0-9+/.]{5,20}`).Draw(t, "secret")
		text := rapid.String().Draw(t, "before") + secret + rapid.String().Draw(t, "after")
		for _, r := range []*Redactor{
			New(nil, []string{"A_TOKEN=" + secret[:len(secret)-1], "B_TOKEN=first line\n" + secret}),
			New([]string{"--password", secret}), New([]string{"sh", "-c", "SECRET=" + secret + " tool"}),
		} {
			if got := r.Output(text); strings.Contains(got, secret) {
				t.Fatalf("got %q", got)
			}
		}
	})
}

func TestASecretCutInTwoIsFound(t *testing.T) {
	for limit := 200; limit < 260; limit++ {
		text, _ := capture.Clip(strings.Repeat(fake+" ", 100), limit)
		if got := New(nil, []string{"TOKEN=" + fake}).Output(text); strings.Contains(got, "Fake") {
			t.Fatalf("got %q", got)
		}
	}
}

func BenchmarkHostileOutput(b *testing.B) {
	for _, piece := range []string{"KEY=$", "KEY=-", "a ", "://a:", "KEY='"} {
		text := strings.Repeat(piece, 1<<20/len(piece))
		b.Run(piece, func(b *testing.B) {
			for b.Loop() {
				New(nil).Output(text)
			}
		})
	}
}
