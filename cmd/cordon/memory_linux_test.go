package main

import (
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestMemoryStaysSmallWhateverIsPrinted(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	cordon, err := exec.LookPath("cordon")
	fixture.Must(t, err)
	limit := 64 << 10
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		limit *= 5 // the detector's own
	}
	// NUL bytes, since each takes six in JSON.
	const flood = " -c 'head -c 400M /dev/zero; head -c 400M /dev/zero >&2'"
	for _, flags := range []string{"", "--json"} {
		peak := home.Sh(`python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' ` + cordon + " run " + flags + flood)
		if kib, err := strconv.Atoi(strings.TrimSpace(peak)); err != nil || kib > limit {
			t.Errorf("run %s held %s KiB", flags, peak)
		}
	}
}
