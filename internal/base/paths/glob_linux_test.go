package paths

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestGlobAndCoversAgreeAtAnyDepth(t *testing.T) {
	top := Canonical(t.TempDir())
	files := []string{"/x", "/a/x", "/a/b/x", "/a/b/a/y", "/b/y"}
	for _, file := range files {
		if os.MkdirAll(filepath.Dir(top+file), 0o755) != nil || os.WriteFile(top+file, nil, 0o644) != nil {
			t.Fatal("cannot make", file)
		}
	}
	property.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.SampledFrom([]string{"**", "*", "a", "b", "x", "[xy]"}), 1, 4).Draw(t, "parts")
		pattern := top + "/" + strings.Join(parts, "/")
		matches, ok := new(Resolver).Glob(pattern)
		for _, file := range files {
			if !ok || WithinAny(top+file, matches) != Covers(pattern, top+file) {
				t.Fatalf("%s: %q", file, matches)
			}
		}
	})
	if err := os.Symlink(top, top+"/a/loop"); err != nil {
		t.Fatal(err)
	}
	if got, _ := new(Resolver).Glob(top + "/**/x"); !slices.Equal(got, []string{top + "/a/b/x", top + "/a/x", top + "/x"}) {
		t.Errorf("got %q", got)
	}
	if _, ok := (&Resolver{walked: MaxWalked}).Glob(top + "/**/x"); ok {
		t.Error("a search past the limit must fail")
	}
}
