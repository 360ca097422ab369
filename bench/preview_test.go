package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// BenchmarkPreview is on 1,000 files, and then on 100,000.
func BenchmarkPreview(b *testing.B) {
	cordon, timed := rig(b)
	for _, folders := range []int{10, 1000} {
		timed("sh", "-c", fmt.Sprintf("for d in $(seq %d); do mkdir -p $d; for f in $(seq 100); do echo $d $f >$d/$f; done; done; sync", folders))
		b.Run(fmt.Sprintf("start/files=%d", folders*100), func(b *testing.B) {
			const quiet = `exec "$0" "$@" 2>/dev/null`
			compare(b, timed, []string{"sh", "-c", quiet, cordon, "run", "--preview", "--", "true"}, "plain", []string{"sh", "-c", quiet, cordon, "run", "--", "true"})
		})
		for _, changed := range []int{1, 10} {
			b.Run(fmt.Sprintf("apply/files=%d/changed=%d", folders*100, changed*100), func(b *testing.B) {
				result := fixture.Temp(b) + "/result"
				script := fmt.Sprintf("for d in $(seq %d); do for f in $d/*; do echo more >>$f; done; done", changed)
				timed("sh", "-c", `"$0" run --preview --result "$1" -c "$2" 2>/dev/null && jq -ej 'select(.preview.view == "overlay").id' "$1" >"$1.id"`, cordon, result, script)
				id, err := os.ReadFile(result + ".id")
				fixture.Must(b, err)
				var times []time.Duration
				for b.Loop() {
					times = append(times, timed(cordon, "apply", string(id)))
					timed(cordon, "undo", string(id))
				}
				slices.Sort(times)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(times[len(times)/2].Seconds()*1000, "apply-ms")
			})
		}
	}
}
