// Package bench times the built command against other ways to run the same thing.
package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/fixture"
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

func BenchmarkStart(b *testing.B) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		b.Fatal("install bubblewrap to compare with it")
	}
	cordon, timed := rig(b)
	compare(b, timed, []string{cordon, "run", "--", "true"},
		"bwrap", strings.Fields("bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true"))
}

// BenchmarkWork is on a repository of 5,000 small files in 50 folders.
func BenchmarkWork(b *testing.B) {
	cordon, timed := rig(b)
	timed("sh", "-c", `for d in $(seq 50); do mkdir -p tree/$d; for f in $(seq 100); do echo $d $f >tree/$d/$f; done; done
		sleep 1; git add -A; git -c user.name=bench -c user.email=bench@example.test commit -qm tree`)
	for _, work := range [][2]string{{"grep", "! grep -r needle tree"}, {"git-status", "git status -s"}, {"copy-remove", "cp -r tree copy && rm -r copy"}} {
		for _, observe := range []string{"all", "writes"} {
			b.Run(work[0]+"/"+observe, func(b *testing.B) {
				compare(b, timed, []string{cordon, "run", "--observe", observe, "-c", work[1]}, "bare", []string{"bash", "-c", work[1]})
			})
		}
	}
}
