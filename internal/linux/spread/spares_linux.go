package spread

import (
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// An installer that is granted a new directory in place goes on to run what it has put there. No rule can be added by
// then, and the broker cannot execute a file for the command. So it moves a spare there, which has a rule already.

const spareCount = 4

// MakeSpares makes them in a private directory, which the caller removes. It must come before Rules.
func (s *Spread) MakeSpares(dir string) error {
	for i := range spareCount {
		spare := dir + "/spare" + strconv.Itoa(i)
		if err := os.Mkdir(spare, 0o700); err != nil {
			return err
		}
		s.spares = append(s.spares, spare)
	}
	return nil
}

// PlaceSpare does what mkdirat would do in the directory parent, if path needs a rule and a spare can go there.
func (s *Spread) PlaceSpare(parent int, path string, mode uint32) bool {
	if s == nil || len(s.spares) == 0 || s.dirs[path] != nil {
		return false
	}
	spare := s.spares[0]
	if !s.Lacks(path) || !inheritsAlike(paths.Parent(spare), paths.Parent(path)) {
		return false
	}
	// mkdir ignores the set-ID bits.
	if unix.Chmod(spare, mode&0o1777) != nil || unix.Utimes(spare, nil) != nil {
		return false
	}
	inode := paths.StampOf(spare).Inode
	if unix.Renameat2(unix.AT_FDCWD, spare, parent, filepath.Base(path), unix.RENAME_NOREPLACE) != nil {
		return false
	}
	s.spares, s.trees[path] = s.spares[1:], inode
	return true
}

// inheritsAlike reports whether a new directory gets the same group, ACL and label in both of these.
func inheritsAlike(a, b string) bool {
	if (paths.StampOf(a).Mode|paths.StampOf(b).Mode)&unix.S_ISGID != 0 {
		return false
	}
	const acl, label = "system.posix_acl_default", "security.selinux"
	return attribute(a, acl)+attribute(b, acl) == "" && attribute(a, label) == attribute(b, label)
}

func attribute(path, name string) string {
	value := make([]byte, 4096)
	n, _ := unix.Lgetxattr(path, name, value)
	return string(value[:max(n, 0)])
}
