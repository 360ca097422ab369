package fleettest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Use is what a site's servers, workers and sandboxes hold together.
type Use struct {
	// Memory leaves out mapped files, which the kernel takes back as it likes.
	Memory                 int64
	Descriptors, Processes int
}

// Use counts the processes of the site's binaries, even orphans, and all below them, even zombies.
func (s *Site) Use() (use Use) {
	var ours []int
	children, memory := map[int][]int{}, map[int]int64{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		status, _ := os.ReadFile(folder + "/status") // it may have ended
		parent := int(field(status, "PPid"))
		children[parent], memory[pid] = append(children[parent], pid), field(status, "RssAnon")<<10
		if program, _ := os.Readlink(folder + "/exe"); filepath.Dir(program) == s.bin {
			ours = append(ours, pid)
		}
	}
	// An ordinary user cannot look into a process that guards its memory.
	for _, p := range s.started {
		if !p.ended() {
			ours = append(ours, p.process.Pid)
		}
	}
	for seen := map[int]bool{}; len(ours) > 0; ours = ours[1:] {
		if pid := ours[0]; !seen[pid] {
			seen[pid], ours = true, append(ours, children[pid]...)
			open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
			use = Use{use.Memory + memory[pid], use.Descriptors + len(open), use.Processes + 1}
		}
	}
	return use
}

func field(status []byte, name string) (value int64) {
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &value) // a zombie has no memory
	return value
}
