package bench

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

// BenchmarkUndo times what saving costs a run, in a repository of 10,000 files and then in one of 100,000.
func BenchmarkUndo(b *testing.B) {
	cordon, timed := rig(b)
	const commit = "git add -A; git -c user.name=b -c user.email=b@example.test -c gc.auto=0 commit -qm more; sync"
	fill := func(top string, dirs int) {
		const script = "for d in $(seq %d); do mkdir -p %s/$d; for f in $(seq 100); do echo $d $f >%[2]s/$d/$f; done; done; "
		timed("sh", "-c", fmt.Sprintf(script, dirs, top)+commit)
	}
	fill("src", 100)
	enlarge := sync.OnceFunc(func() { fill("more", 900) })
	for _, files := range []int{10_000, 100_000} {
		for _, work := range []struct{ name, script, reset string }{
			{"nothing", "true", ":"},
			{"edit", "echo more >>src/1/1", ":"},
			{"copy", "cp -r src copy; rm -r copy", ":"},
			{"remove", "rm -r src", "git checkout -q src; sync"},
		} {
			b.Run(fmt.Sprintf("%s/files=%d", work.name, files), func(b *testing.B) {
				if files > 10_000 {
					enlarge()
				}
				thenReset := func(args ...string) time.Duration {
					defer timed("sh", "-c", work.reset)
					return timed(args...)
				}
				plain := []string{"sh", "-c", work.script}
				compare(b, thenReset, slices.Concat([]string{cordon, "run", "--"}, plain), "plain", plain)
			})
		}
	}
}
