package binaries

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestOnlyTheFullBinaryLinksTheServers(t *testing.T) {
	for _, name := range []string{light, full} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../../cmd/"+name).Output()
		if err != nil {
			t.Fatal(err)
		}
		for _, heavy := range []string{"net/http", "github.com/modelcontextprotocol/"} {
			linked := slices.ContainsFunc(strings.Fields(string(out)), func(pkg string) bool { return strings.HasPrefix(pkg, heavy) })
			if linked != (name == full) {
				t.Errorf("%s links %s: %v", name, heavy, linked)
			}
		}
	}
}
