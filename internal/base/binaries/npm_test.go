package binaries

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestNPMPackageHasWhatLeadsToTheBinary(t *testing.T) {
	top := t.TempDir()
	stored := filepath.Join(top, "node_modules/.pnpm/cordon-sandbox@1/node_modules/cordon-sandbox")
	want := []string{stored, filepath.Join(top, "node_modules/cordon-sandbox"), filepath.Join(top, "node_modules/.bin/cordon")}
	for _, path := range want {
		if err := os.MkdirAll(path, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if got := npmPackageOf(filepath.Join(stored, "libexec/cordon")); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, other := range []string{"libexec/cordon", "node_modules/cordon-sandbox/bin/cordon"} {
		if got := npmPackageOf(filepath.Join(top, other)); got != nil {
			t.Errorf("%s is in no package, but got %q", other, got)
		}
	}
}
