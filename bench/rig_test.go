// Package bench times previews, undo, the network and servers. The command in compare has the rest.
package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// rig builds cordon and returns a way to time a command in a fresh home folder.
func rig(b *testing.B) (cordon string, timed func(args ...string) time.Duration) {
	b.Helper()
	// Not in /tmp, where a workspace needs mount points made for it.
	home := fixture.Temp(b)
	cordon, workspace := filepath.Join(home, "cordon"), filepath.Join(home, "workspace")
	build := exec.Command("go", "build", "-o", cordon, "../cmd/cordon")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{build, exec.Command("git", "init", "-q", workspace), exec.Command("sync")} {
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %v\n%s", cmd.Args, err, out)
		}
	}
	return cordon, func(args ...string) time.Duration {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env, cmd.Stderr = workspace, []string{"HOME=" + home, "PATH=/usr/bin:/bin"}, os.Stderr
		began := time.Now()
		if err := cmd.Run(); err != nil {
			b.Fatalf("%v: %v", args, err)
		}
		return time.Since(began)
	}
}

// compare runs two commands in turn, so that both see the same noise, and
// reports their medians.
func compare(b *testing.B, timed func(...string) time.Duration, ours []string, name string, theirs []string) (oursMS, theirsMS float64) {
	b.Helper()
	timed(ours...)
	var a, z []time.Duration
	for b.Loop() {
		a, z = append(a, timed(ours...)), append(z, timed(theirs...))
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(a), "cordon-ms")
	b.ReportMetric(median(z), name+"-ms")
	b.ReportMetric(median(a)/median(z), "ratio")
	return median(a), median(z)
}
