package fleet

import (
	"strings"
	"testing"
)

const fakePassword = "FAKE0PASSWORD"

// Nothing here connects.
func TestOnlyTheLoopbackGoesWithoutTLS(t *testing.T) {
	for o, allowed := range map[Options]bool{
		{URL: "nats://127.0.0.1:4222"}:                      true,
		{URL: "nats://localhost, nats://[::1]:4222"}:        true,
		{URL: "nats://u:" + fakePassword + "@nats.test"}:    false,
		{URL: "nats://127.0.0.1,nats://nats.test"}:          false,
		{URL: "nats://localhost.test"}:                      false,
		{URL: "nats://nats.test", Plaintext: true}:          true,
		{URL: "nats://nats.test", CAFile: "ca.pem"}:         true,
		{URL: "tls://u:" + fakePassword + "@nats.test:443"}: true,
	} {
		if _, err := o.security(); (err == nil) != allowed || err != nil && (strings.Contains(err.Error(), fakePassword) || !strings.Contains(err.Error(), "TLS")) {
			t.Errorf("%+v: got %v", o, err)
		}
	}
}

func TestAMalformedURLIsNotQuoted(t *testing.T) {
	for _, url := range []string{"", "u:PW@nats.test", "ws://u:PW@nats.test", "nats://u:PW%zz@nats.test", "nats://PW:1/x@nats.test", "nats://PW:1,x@nats.test", "nats://PW#@nats.test", "nats://PW?@nats.test", "nats://u:PW@"} {
		_, err := Options{URL: strings.ReplaceAll(url, "PW", fakePassword), Plaintext: true}.security()
		if err == nil || strings.Contains(err.Error(), fakePassword) {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
