package spread

import (
	"testing"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// The roots of two file systems often have the same inode number.
func TestASpreadDirectoryLacksARuleWhateverItsInode(t *testing.T) {
	dir := t.TempDir()
	parent := &directory{inodes: map[uint64]bool{paths.StampOf(dir).Inode: true}}
	s := &Spread{dirs: map[string]*directory{paths.Parent(dir): parent}}
	if s.Lacks(dir) {
		t.Error("an entry with a rule lacks one")
	}
	s.dirs[dir] = &directory{}
	if !s.Lacks(dir) {
		t.Error("a spread directory has a rule")
	}
}
