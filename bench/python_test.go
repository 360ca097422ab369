//go:build linux

package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// pythonCaller runs a command for each line, and prints how long that took.
const pythonCaller = `
import asyncio, sys, time
from cordon_sandbox import AsyncSandbox, Sandbox

kind, binary, workspace = sys.argv[1:]
sandbox = (AsyncSandbox if kind == "async" else Sandbox)(workspace, binary=binary)

async def main():
    for _ in sys.stdin:
        began = time.perf_counter()
        result = await sandbox.run(["true"]) if kind == "async" else sandbox.run(["true"])
        print(f"{time.perf_counter() - began:f}s" if result.exit_code == 0 else result, flush=True)

asyncio.run(main())`

// BenchmarkPython times a run through the Python package against one through the library. It must add under 2 ms.
func BenchmarkPython(b *testing.B) {
	for _, kind := range []string{"sync", "async"} {
		b.Run(kind, func(b *testing.B) { benchmarkPython(b, kind) })
	}
}

func benchmarkPython(b *testing.B, kind string) {
	b.Helper()
	program, _ := rig(b)
	home := filepath.Dir(program)
	b.Setenv("HOME", home)
	for _, name := range []string{"CORDON_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"} {
		b.Setenv(name, "")
	}
	caller := exec.Command("/usr/bin/python3", "-B", "-c", pythonCaller, kind, program, home+"/workspace")
	caller.Dir, caller.Stderr = "../sdk/python/src", os.Stderr
	inPython, inGo := timedBy(b, caller), inProcess(b, home+"/workspace")
	timed := func(way ...string) time.Duration {
		time.Sleep(20 * time.Millisecond) // while the other's spare process starts
		if way[0] == "python" {
			return inPython()
		}
		began := time.Now()
		inGo()
		return time.Since(began)
	}
	ours, library := compare(b, timed, []string{"python"}, "library", []string{"library"})
	b.ReportMetric(ours-library, "added-ms")
}
