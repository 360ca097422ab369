package preview_test

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

func TestSparseFilesStaySparse(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh("truncate -s 8M edited removed linked moved; truncate -s 900K small; ln linked $OUT")
		r.Sh("for f in edited removed linked moved small; do echo $f >>$f; done; head -c 1M /dev/zero >dense")
		sums := r.Sh("cksum *")
		result, err := r.RunPreview(r.Context(), r.command(
			"echo x | tee -a edited small >>dense; rm removed linked; mv moved there; truncate -s 8M new"), r.policy)
		fixture.Must(r, err)
		for _, act := range []action{r.Apply, r.Undo} {
			r.does(act, runner.Review{Run: result.ID})
			filled := r.Sh(`find . ~/state/previews -type f -size +500k -printf '%b %s\n' | awk '$1 > 200 {print int($2 / 1024)}' | sort -u`)
			r.check(filled == "1024\n" && r.Sh("test $(stat -c %b dense) -ge 2048 && echo dense") != "", filled)
		}
		r.check(r.Sh("cksum *") == sums, sums)
	})
}

// ownACL lets the user read and write, and the file's group only read although its mode says rw.
func ownACL() []byte {
	const version, owner, user, group, mask, other, nobody = 2, 1, 2, 4, 0x10, 0x20, ^uint32(0)
	acl := binary.LittleEndian.AppendUint32(nil, version)
	for _, e := range [][3]uint32{{owner, 6, nobody}, {user, 6, uint32(os.Geteuid())}, {group, 4, nobody}, {mask, 6, nobody}, {other, 0, nobody}} {
		acl = binary.LittleEndian.AppendUint32(acl, e[0]|e[1]<<16)
		acl = binary.LittleEndian.AppendUint32(acl, e[2])
	}
	return acl
}

func (r *rig) attribute(name, attribute string) string {
	value := make([]byte, 256)
	n, _ := unix.Getxattr(r.Workspace+"/"+name, attribute, value)
	return string(value[:max(n, 0)])
}

func TestAttributesAndACLsStayWithTheFile(t *testing.T) {
	const acl = "system.posix_acl_access"
	onViews(t, views, func(r *rig) {
		r.Sh("mkdir dir shared; echo f >dir/f; echo r >removed; echo p >shared/plain")
		names := []string{"a.txt", "dir", "dir/f", "removed"}
		for _, name := range names {
			fixture.Must(r, unix.Setxattr(r.Workspace+"/"+name, "user.tag", []byte(name), 0))
		}
		fixture.Must(r, unix.Setxattr(r.Workspace+"/a.txt", acl, ownACL(), 0))
		fixture.Must(r, unix.Setxattr(r.Workspace+"/shared", "system.posix_acl_default", ownACL(), 0))
		review := r.preview("sed -i s/a/b/ a.txt; mv dir moved; rm removed; echo q >>shared/plain")
		hold := func(now []string) {
			r.Helper()
			for i, name := range now {
				r.check(r.attribute(name, "user.tag") == names[i], name)
			}
			r.check(r.attribute("a.txt", acl) == string(ownACL()) && r.attribute("shared/plain", acl) == "", now)
		}
		r.does(r.Apply, review)
		hold([]string{"a.txt", "moved", "moved/f"})
		r.does(r.Undo, review)
		hold(names)
	})
}

func TestAFileEditedAndMovedToAWithheldNameIsNotRemoved(t *testing.T) {
	onViews(t, views[:2], func(r *rig) {
		result := r.try("mkdir -p sub/hooks; echo edit >>a.txt; mv a.txt sub/hooks/pre-commit; cd sub; mkdir objects refs; touch HEAD || true")
		r.does(r.Apply, runner.Review{Run: result.ID})
		r.check(r.Sh("cat a.txt; ls -A sub/hooks") == "a\n", r.tree())
		r.check(slices.Equal(result.Conflicts, []string{"a.txt"}), result)
	})
}
