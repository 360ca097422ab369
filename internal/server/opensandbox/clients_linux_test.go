package opensandbox_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	backend "github.com/cordon-run/cordon/backend/opensandbox"
	"github.com/cordon-run/cordon/internal/fixture"
)

// packages returns a node_modules folder outside the checkout, and installs it once for each lockfile.
func packages(t *testing.T) string {
	t.Helper()
	lock, err := os.ReadFile("testdata/sdk/package-lock.json")
	fixture.Must(t, err)
	cache, err := os.UserCacheDir()
	fixture.Must(t, err)
	dir := fmt.Sprintf("%s/cordon-ci/opensandbox-sdk/%.8x", cache, sha256.Sum256(lock))
	if _, err := os.Stat(dir); err != nil {
		fixture.Must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
		fresh := fixture.TempIn(t, filepath.Dir(dir))
		fixture.Must(t, os.CopyFS(fresh, os.DirFS("testdata/sdk")))
		install := exec.CommandContext(t.Context(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		install.Dir = fresh
		if out, err := install.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", install, err, out)
		}
		_ = os.Rename(fresh, dir) // another run may have been first
	}
	return dir + "/node_modules"
}

func TestTheJavaScriptSDK(t *testing.T) {
	modules := packages(t)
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
