package broker

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

func TestAMountPointIsToldFromOtherNames(t *testing.T) {
	for _, c := range []struct {
		dir, name string
		want      error
	}{
		{"/", "proc", unix.EBUSY},
		{"/", "proc/", unix.EBUSY},
		{"/proc", "version", nil},
		{"/proc", "self", nil},
		{"/proc", "missing", nil},
		{"/proc", "..", nil},
	} {
		dir, err := paths.OpenDir(c.dir)
		if err != nil {
			t.Fatal(err)
		}
		if got := checkUnmounted(dir, c.name); !errors.Is(got, c.want) {
			t.Errorf("%s in %s: got %v, want %v", c.name, c.dir, got, c.want)
		}
		_ = unix.Close(dir)
	}
}
