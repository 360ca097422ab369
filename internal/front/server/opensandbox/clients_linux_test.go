package opensandbox_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	backend "github.com/cordon-run/cordon/backend/opensandbox"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestTheJavaScriptSDK(t *testing.T) {
	modules := fixture.NodeModules(t, "opensandbox-sdk", "testdata/sdk")
	r := start(t, "")
	script, err := os.ReadFile("testdata/sdk/drive.mjs")
	r.must(err)
	r.must(os.WriteFile(r.Home.Dir+"/drive.mjs", script, 0o600))
	r.must(os.Symlink(modules, r.Home.Dir+"/node_modules"))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute) // only ends a test that hangs
	defer cancel()
	node := exec.CommandContext(ctx, "node", r.Home.Dir+"/drive.mjs")
	node.Env = []string{"OPEN_SANDBOX_DOMAIN=" + r.URL, "OPEN_SANDBOX_API_KEY=" + r.config.APIKey}
	if out, err := node.CombinedOutput(); err != nil || string(out) != "done\n" {
		t.Fatalf("%v\n%s", err, out)
	}
	r.equal(r.left(), 0)
}

func (r *rig) backend(string) cordon.Backend {
	return backend.New(backend.Options{URL: r.URL, APIKey: r.config.APIKey, Image: "base", WorkDir: "/workspace/cordon"})
}

func TestOurOwnBackendsFilesMakeTheRoundTrip(t *testing.T) {
	r := start(t, "")
	r.Home.Repo().Sh("ln -s a.txt link")
	prepared, err := r.backend("").Prepare(t.Context(), cordon.Shell("cp link new; chmod +x new; echo x >.git/hooks/pre-commit"), r.Home.Policy())
	r.must(err)
	result, err := prepared.Run(t.Context())
	r.must(errors.Join(err, prepared.Close()))
	r.contains(result.Stderr, "pre-commit: Read-only")
	r.equal(r.Home.Sh("test -x new && test ! -e .git/hooks/pre-commit && cat new"), "a\n")
	r.equal(r.left(), 0)
}
