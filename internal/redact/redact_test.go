package redact

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/property"
)

func TestSecretsAreTakenOut(t *testing.T) {
	fake := strings.Repeat("Fake0", 5)
	for _, text := range []string{
		"DB_PASSWORD=% run", `export API_KEY="% and more"`, "tool --token % x", "tool --api-key=%", `{"client_secret": "%"}`,
		"curl -H 'Authorization: Bearer %'", "curl -H 'X-Api-Key: %'", "https://user:%@example.test/", "https://example.test/?access_token=%&a=b",
		"ghp_%", "sk-%", "eyJ%.%.%", "-----BEGIN OPENSSH PRIVATE KEY-----\n%\n-----END OPENSSH PRIVATE KEY-----", "-----BEGIN PRIVATE KEY-----\n%",
	} {
		if got := New(nil).Text(strings.ReplaceAll(text, "%", fake)); strings.Contains(got, fake) || !strings.Contains(got, mask) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	r := New([]string{"make", "--keep-going", "everything"}, []string{"HOME=/home/someone", "USE_TOKEN=true", "KEYBOARD=qwerty-us"})
	const text = `true /home/someone qwerty-us everything TOKEN=$FROM_ENV --password --verbose https://example.test:8080/a@b task-list a=b PASS: ok`
	if got := r.Text(text); got != text {
		t.Errorf("got %s", got)
	}
}

func TestAKnownSecretIsFoundAnywhere(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z0-9][A-Z0-9+/.]{5,20}`).Draw(t, "secret")
		text := rapid.String().Draw(t, "before") + secret + rapid.String().Draw(t, "after")
		for _, r := range []*Redactor{
			New(nil, []string{"A_TOKEN=" + secret[:len(secret)-1], "B_TOKEN=" + secret}),
			New([]string{"--password", secret}), New([]string{"sh", "-c", "SECRET=" + secret + " tool"}),
		} {
			if got := r.Text(text); strings.Contains(got, secret) {
				t.Fatalf("got %q", got)
			}
		}
	})
}
