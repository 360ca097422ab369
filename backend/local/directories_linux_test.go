package local

import (
	"slices"
	"testing"
)

// One process makes all the calls, so that they come sooner than an open folder is dropped for its age.
func TestADirectoryThatIsReplacedIsLookedAtAnew(t *testing.T) {
	r := newRig(t)
	for _, away := range []string{`os.rmdir('d')`, `os.rmdir('d', dir_fd=os.open('.', 0))`, `os.rename('d', 'e')`} {
		r.Sh("rm -rf d e; mkdir d")
		r.denied(`py "os.path.exists('d/f'); `+away+`; os.symlink(OUT, 'd'); open('d/f', 'w')"`, "write $OUT/f")
	}
	r.Sh("rm -rf d e; mkdir d new; echo old >new/f")
	result := r.works(`py "os.path.exists('d/f'); os.rename('new', 'd'); os.remove('d/f')"`)
	r.expect(slices.Contains(result.Changed, "d/f"), result, "the removed file among the changes")
}
