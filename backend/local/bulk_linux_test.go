package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// removedButOpen counts this process's descriptors for removed files of the workspace.
func (r *rig) removedButOpen() (count int) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if strings.HasPrefix(target, r.Workspace+"/") && strings.HasSuffix(target, " (deleted)") {
			count++
		}
	}
	return count
}

func TestFilesThatAreRemovedInBulkAreFreed(t *testing.T) {
	r := newRig(t)
	const bulk = `for d in {1..20}; do mkdir -p tree/$d; (cd tree/$d; touch {1..100}); done; rm -r tree; `
	wait := r.start("set -e; exec 9>removed; " + bulk + "echo >&9; until test -e seen; do sleep .02; done; " + bulk)
	fixture.Await(t, "the last file to be freed while the run goes on", func() bool {
		return r.Sh("test ! -s removed || echo gone") != "" && r.removedButOpen() == 0
	})
	r.Write("$WS/seen", "")
	result := wait()
	r.expect(result.ExitCode == 0 && len(result.Changed) == 1 && r.removedButOpen() == 0, result, "nothing left")
}

func TestAWatcherLearnsOfEachDirectoryThatIsRemovedInBulk(t *testing.T) {
	r := newRig(t)
	result := r.works(`py 'import select, struct
libc, DELETE_SELF = ctypes.CDLL(None), 0x400
events, names = libc.inotify_init(), [str(n).encode() for n in range(1500)]
for name in names: os.mkdir(name)
watches = {libc.inotify_add_watch(events, name, DELETE_SELF) for name in names}
for name in names: os.rmdir(name)
while watches and select.select([events], [], [], 60)[0]:
    watches -= {e[0] for e in struct.iter_unpack("iIII", os.read(events, 1 << 16)) if e[1] & DELETE_SELF}
print(len(watches))'`)
	r.expect(result.Stdout == "0\n", result, "an event for each")
}
