package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/fixture"
)

// BenchmarkSkillList is on 3,000 skills in 30 collections. Each has a SKILL.md of
// 2 to 20 KB and two references, and every third has three scripts.
func BenchmarkSkillList(b *testing.B) {
	const count = 3000
	cordon, timed := rig(b)
	top := fixture.Temp(b)
	description := strings.Repeat("Converts, checks and sums up reports of one kind. ", 6)
	for i := range count {
		name := fmt.Sprintf("skill-%04d", i)
		files := map[string]string{"references/api.md": description, "references/examples.md": description, "SKILL.md": fmt.Sprintf(
			"---\nname: %s\ndescription: >\n  %s\nlicense: MIT\nallowed-tools: Read Bash(git:*)\nmetadata:\n  author: someone\n  version: \"1.%d\"\n---\n%s",
			name, description, i, strings.Repeat("1. Read the file, and then do as this step tells.\n", 40*(1+i%10)))}
		for j := 0; j < 3 && i%3 == 0; j++ {
			files[fmt.Sprintf("scripts/step%d.py", j)] = strings.Repeat("print('a step')\n", 200)
		}
		for file, content := range files {
			path := filepath.Join(top, fmt.Sprint("collection-", i%30), name, file)
			fixture.Must(b, os.MkdirAll(filepath.Dir(path), 0o755))
			fixture.Must(b, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	// This fails unless all are listed, with no warning.
	timed("sh", "-c", `sync; test "$("$0" skill list --skills "$1" 2>&1 | wc -l)" = "$2"`, cordon, top, fmt.Sprint(count+1))
	var times []time.Duration
	for b.Loop() {
		times = append(times, timed(cordon, "skill", "list", "--skills", top))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "cordon-ms")
}
