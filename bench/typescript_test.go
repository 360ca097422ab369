//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// typescriptCaller runs a command for each line, and prints how long that took.
const typescriptCaller = `
import { createInterface } from "node:readline"
import { Sandbox } from "cordon-sandbox"

const sandbox = new Sandbox({ binary: process.argv[1], workspace: process.argv[2] })
for await (const _ of createInterface(process.stdin)) {
  const began = performance.now()
  const result = await sandbox.run(["true"])
  console.log(result.exit_code === 0 ? (performance.now() - began) + "ms" : result)
}
await sandbox.close()`

// BenchmarkTypeScript times a run through the npm package against one through the library. It must add under 2 ms.
func BenchmarkTypeScript(b *testing.B) {
	const sdk = "../sdk/typescript"
	out, err := exec.Command("node", sdk+"/scripts/build.js", "tools", "types", "code").CombinedOutput()
	if err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	program, _ := rig(b)
	home := filepath.Dir(program)
	b.Setenv("HOME", home)
	for _, name := range []string{"CORDON_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"} {
		b.Setenv(name, "")
	}
	caller := exec.Command("node", "--input-type=module", "-e", typescriptCaller, program, home+"/workspace")
	caller.Dir, caller.Stderr = sdk, os.Stderr
	inNode, inGo := timedBy(b, caller), inProcess(b, home+"/workspace")
	timed := func(way ...string) time.Duration {
		time.Sleep(20 * time.Millisecond) // while the other's spare process starts
		if way[0] == "node" {
			return inNode()
		}
		began := time.Now()
		inGo()
		return time.Since(began)
	}
	ours, library := compare(b, timed, []string{"node"}, "library", []string{"library"})
	b.ReportMetric(ours-library, "added-ms")
}

// timedBy starts a program that answers each line with a duration.
func timedBy(b *testing.B, caller *exec.Cmd) (run func() time.Duration) {
	b.Helper()
	in, err := caller.StdinPipe()
	fixture.Must(b, err)
	out, err := caller.StdoutPipe()
	fixture.Must(b, err)
	fixture.Must(b, caller.Start())
	b.Cleanup(func() {
		_ = in.Close()
		_ = caller.Wait()
	})
	lines := bufio.NewScanner(out)
	return func() time.Duration {
		fmt.Fprintln(in)
		lines.Scan()
		took, err := time.ParseDuration(lines.Text())
		fixture.Must(b, err)
		return took
	}
}
