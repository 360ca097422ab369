//go:build linux

package bench

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// session returns shell text that has the hook answer for a command and then runs the answer, as an agent does.
func session(b *testing.B, cordon string) (hooked func(command string) string) {
	b.Helper()
	home := filepath.Dir(cordon)
	hook := func(event map[string]any) (file string, answer []byte) {
		event["session_id"] = "bench"
		file = filepath.Join(b.TempDir(), "event")
		fixture.Must(b, os.WriteFile(file, []byte(fixture.JSON(event)), 0o600))
		cmd := exec.Command("sh", "-c", cordon+" hook claude <"+file)
		cmd.Dir, cmd.Env = home+"/workspace", []string{"HOME=" + home}
		answer, err := cmd.Output()
		fixture.Must(b, err)
		return file, answer
	}
	b.Cleanup(func() { hook(map[string]any{"hook_event_name": "SessionEnd"}) })
	return func(command string) string {
		file, answer := hook(map[string]any{"tool_name": "Bash", "tool_input": map[string]any{"command": command}})
		var reply struct {
			HookSpecificOutput struct{ UpdatedInput struct{ Command string } }
		}
		fixture.Must(b, json.Unmarshal(answer, &reply))
		return cordon + " hook claude <" + file + " >/dev/null && " + reply.HookSpecificOutput.UpdatedInput.Command
	}
}

// BenchmarkHooked times the hook and its run together, against the same command with neither.
func BenchmarkHooked(b *testing.B) {
	cordon, timed := rig(b)
	hooked := session(b, cordon)
	ours, plain := compare(b, timed, []string{"bash", "-c", hooked("true")}, "plain", []string{"bash", "-c", "true"})
	b.ReportMetric(ours-plain, "added-ms")
}

// BenchmarkIdleSession measures Cordon's own processes while no command runs. Use -benchtime 10x.
func BenchmarkIdleSession(b *testing.B) {
	for name, command := range map[string]string{"empty": "true", "server": "python3 -m http.server 0 >/dev/null 2>&1 &"} {
		b.Run(name, func(b *testing.B) {
			cordon, timed := rig(b)
			timed("bash", "-c", session(b, cordon)(command))
			time.Sleep(10 * time.Second) // until its polling has slowed down
			before, _, _ := usageOf(b, cordon)
			began := time.Now()
			for b.Loop() {
				time.Sleep(time.Second)
			}
			after, pss, rss := usageOf(b, cordon)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*float64(after-before)/float64(time.Since(began)), "%core")
			b.ReportMetric(float64(pss)/1024, "PSS-MiB")
			b.ReportMetric(float64(rss)/1024, "RSS-MiB")
		})
	}
}

// usageOf adds up the CPU time and the KiB of a binary's daemon and of Cordon's processes below it.
func usageOf(b *testing.B, cordon string) (cpu time.Duration, pss, rss int) {
	b.Helper()
	links, _ := filepath.Glob("/proc/[0-9]*/exe")
	daemon := 0
	for _, link := range links {
		line, _ := os.ReadFile(filepath.Dir(link) + "/cmdline")
		if target, _ := os.Readlink(link); target == cordon && strings.HasPrefix(string(line), "cordon-sandbox") {
			daemon, _ = strconv.Atoi(filepath.Base(filepath.Dir(link)))
		}
	}
	if daemon == 0 {
		b.Fatal("the session has no daemon")
	}
	for _, pid := range append(proctree.Below(daemon), daemon) {
		dir := "/proc/" + strconv.Itoa(pid)
		if line, _ := os.ReadFile(dir + "/cmdline"); !strings.HasPrefix(string(line), "cordon-") {
			continue
		}
		threads, _ := filepath.Glob(dir + "/task/*/schedstat")
		for _, thread := range threads {
			cpu += time.Duration(numberAfter(thread, ""))
		}
		resident := numberAfter(dir+"/status", "VmRSS:")
		share := numberAfter(dir+"/smaps_rollup", "Pss:")
		if share == 0 { // it hides its maps
			share = resident
		}
		pss, rss = pss+share, rss+resident
	}
	return cpu, pss, rss
}

func numberAfter(file, label string) int {
	data, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(data), label)
	number, _ := strconv.Atoi(append(strings.Fields(rest), "")[0])
	return number
}
