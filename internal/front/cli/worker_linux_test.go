package cli

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestOnlyAConfiguredGraceIsAWorkersCeiling(t *testing.T) {
	file := fixture.Temp(t) + "/config.toml"
	t.Setenv("CORDON_CONFIG", file)
	for text, want := range map[string]time.Duration{"": 0, "limits.grace = '2s'": 2 * time.Second} {
		fixture.Must(t, os.WriteFile(file, []byte(text), 0o600))
		c, err := config.Load(config.Sources{Workspace: "/"})
		fixture.Must(t, err)
		if got := workerCeiling(c).Limits.Grace; got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestAWorkerRefusesACertificateThatItWouldNotUse(t *testing.T) {
	cmd := new(app).workerCommand()
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	cmd.SetArgs([]string{"--listen", "unix:" + fixture.Temp(t) + "/s", "--cert", "cert.pem", "--key", "key.pem"})
	if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), "no TLS") {
		t.Errorf("got %v", err)
	}
}
