package paths

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestResolveAgreesWithTheKernel(t *testing.T) {
	top := Canonical(t.TempDir())
	if err := os.MkdirAll(top+"/a/b", 0o755); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"l": "a/b", "a/l": "..", "a/b/l": top + "/a", "loop": "loop"} {
		if err := os.Symlink(target, top+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	property.Check(t, func(t *rapid.T) {
		path := top + "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "l", "l", ".", "..", ""}), 0, 5).Draw(t, "names"), "/")
		got, _, err := new(Resolver).Resolve(path)
		if err != nil || got != filepath.Clean(got) {
			t.Fatalf("got %q and %v", got, err)
		}
		want, missing := os.Stat(path)
		if found, _ := os.Lstat(got); missing == nil && !os.SameFile(want, found) {
			t.Fatalf("%s is not %s", got, path)
		}
	})
	if _, _, err := new(Resolver).Resolve(top + "/loop"); err == nil {
		t.Error("a loop was resolved")
	}
}

func TestReadInTakesOnlyASmallFileOfItsOwn(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.WriteFile(dir+"/small", []byte("abc"), 0o600), os.WriteFile(dir+"/large", []byte("abcd"), 0o600),
		os.WriteFile(other+"/f", nil, 0o600), os.Symlink(other+"/f", dir+"/link"), syscall.Mkfifo(dir+"/pipe", 0o600),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"small", "large", "link", "pipe"} {
		if _, err := ReadIn(dir, name, 3); (err == nil) != (name == "small") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestReadInDoesNotWaitForAPipeInPlaceOfTheFolder(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadIn(pipe, "config", 3); err == nil {
		t.Error("a pipe passed for a folder")
	}
}
