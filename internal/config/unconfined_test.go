package config

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestOnlyTheUserAcceptsWhatIsUnconfined(t *testing.T) {
	home := fixture.New(t)
	sources := Sources{Workspace: home.Workspace, Trusted: func(string, []byte) (bool, error) { return true, nil }}
	home.Write("$WS/cordon.toml", `accept_unconfined = ["reads"]`)
	if _, err := Load(sources); err == nil || !strings.Contains(err.Error(), "holds for all workspaces") {
		t.Errorf("from the workspace: %v", err)
	}
	fixture.Must(t, os.Remove(home.Workspace+"/cordon.toml"))
	home.Write(UserFile(), `accept_unconfined = ["writes"]`)
	if _, err := Load(sources); err == nil || !strings.Contains(err.Error(), "cannot be left unconfined") {
		t.Errorf("an unknown word: %v", err)
	}
	home.Write(UserFile(), `accept_unconfined = ["reads", "network"]`)
	if c, err := Load(sources); err != nil || !slices.Equal(c.Policy.AcceptUnconfined, []string{"reads", "network"}) {
		t.Errorf("from the user: %v", err)
	}
}
