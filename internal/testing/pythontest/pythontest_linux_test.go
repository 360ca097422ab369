package pythontest

import (
	"testing"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// Run without -race, this also spares the tests with it a slow compilation.
func TestSetUp(t *testing.T) {
	if path := SetUp(t, t.TempDir()); !paths.Exists(path) {
		t.Errorf("%s is missing", path)
	}
}
