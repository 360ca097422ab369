package virtual_test

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAPythonScript(t *testing.T) {
	r := pythonRig(t)
	r.Write("$WS/tool/helper.py", "WORD = 'sibling'")
	r.Write("$WS/tool/main.py", `import os, sys, helper
print(__name__, sys.argv, helper.WORD, os.getcwd(), os.environ["OUT"], sys.stdin.read(), open("a.txt").read(), end="")
print("é", file=sys.stderr)
os.makedirs("d/e")
with open("d/e/tmp", "w") as f: f.write("1")
with open("d/e/tmp", "a") as f: f.write("2")
os.replace("d/e/tmp", "d/f")
os.rmdir("d/e")
os.remove("a.txt")
assert sorted(os.listdir()) == ["d", "tool"]
sys.exit(3)`)
	cmd := r.command("python3", "tool/main.py", "a b", "🙂", "")
	cmd.Stdin = strings.NewReader("input")
	result := r.run(cmd)
	r.expect(result.Stdout == r.Expand("__main__ ['tool/main.py', 'a b', '🙂', ''] sibling $WS $OUT input a\n") && result.Stderr == "é\n" &&
		result.ExitCode == 3 && slices.Equal(result.Changed, []string{"a.txt", "d/f"}) && result.Usage.MaxRSSBytes > 0, result, "the script's view")
	r.Sh("test $(cat d/f) = 12; test $(stat -c %a d/f) = 644")
}

func TestPythonInAShell(t *testing.T) {
	r := pythonRig(t)
	r.Write("$WS/sub/mod.py", "#!/usr/bin/env python3\nimport sys; print(sys.argv[1:], open('/tmp/shared').read())")
	r.prints(`printf x >/tmp/shared; cd sub; chmod +x mod.py; ./mod.py 1; python -m mod 2; python3 -I -X utf8 mod.py 3
		echo 'raise KeyError' | python3 2>/dev/null; echo $?`, "['1'] x\n['2'] x\n['3'] x\n1\n")
}

func TestPythonIsDeniedAsTheShellIs(t *testing.T) {
	r := pythonRig(t)
	r.Write("$WS/.env", fixture.FakeKey)
	r.policy.Files.Hide = append(r.policy.Files.Hide, ".env")
	r.denies(`python3 -c 'print(open(".env").read())'`, cordon.OpRead, "$WS/.env", true)
	r.denies(`python3 -c 'open(".mcp.json", "w")'`, cordon.OpWrite, "$WS/.mcp.json", true)
	r.denies(`python3 -c "open('$OUT/f', 'w')"`, cordon.OpWrite, "$OUT/f", false)
	r.denies(`python3 -c "import os; os.remove('$OUT/old.txt')"`, cordon.OpWrite, "$OUT/old.txt", false)
	r.policy = cordon.Policy{Workspace: r.Workspace, Limits: r.policy.Limits}
	r.prints("python3 -c 'print(1)'", "1\n")
}

func TestPythonsLimits(t *testing.T) {
	r := pythonRig(t)
	const hog = "python3 -c 'bytearray(40 << 20)'"
	r.prints(hog, "")
	r.policy.Limits.Memory = 32 << 20
	r.exceeds(hog, cordon.LimitMemory)
	r.prints("for i in 1 2 3 4; do python3 -c pass; done", "")

	for _, wait := range []string{"while True: pass", "import time; time.sleep(600)"} {
		ctx, cancel := context.WithCancel(t.Context())
		cmd := r.command("python3", "-c", "open('kept', 'w').close(); print(flush=True)\n"+wait)
		cmd.Stdout = writerFunc(func(data []byte) (int, error) { cancel(); return len(data), nil })
		result, err := r.try(ctx, cmd)
		r.expect(errors.Is(err, context.Canceled), result, "a cancelled run")
		r.Sh("rm kept")
		// Here the shell waits for Python itself to stop.
		r.prints("timeout 1 python3 -c '"+wait+"'; echo $?", "124\n")
	}
	r.policy.Limits.Timeout = 300 * time.Millisecond
	result := r.run(r.command("python3", "-c", "while True: pass"))
	r.expect(result.Status == cordon.StatusTimedOut && result.ExitCode == 124, result, "a time-out")
}

func TestPackagesAndALibraryFromFolders(t *testing.T) {
	r := pythonRig(t)
	// The pinned build's own library stands in for that of a build without one.
	result := r.shell(`python3 -c 'open("lib.zip", "wb").write(open("/usr/local/lib/python312.zip", "rb").read())'`)
	packed, err := os.ReadFile(r.Workspace + "/lib.zip")
	r.expect(err == nil, result, "the library")
	library, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	fixture.Must(t, err)
	fixture.Must(t, os.CopyFS(r.Dir+"/lib", library))
	r.Write("$HOME/packages/greet/__init__.py", "WORD = 'hello'")
	r.use(virtual.Options{PythonLib: r.Dir + "/lib", Packages: r.Dir + "/packages"})
	result = r.shell(`python3 -c 'import greet, keyword; print(greet.WORD, keyword.__file__)'`)
	r.expect(result.Stdout == "hello /dev/python/lib/keyword.pyc\n" && result.Stderr == "", result, "both folders")
	r.denies("echo x >/dev/python/packages/greet/__init__.py", cordon.OpWrite, "/dev/python/packages/greet/__init__.py", false)
}

func TestRunsShareABackendAndOutliveIt(t *testing.T) {
	r := pythonRig(t)
	var runs sync.WaitGroup
	for _, word := range []string{"a", "b", "c"} {
		prepared, err := r.backend.Prepare(t.Context(), r.command("python3", "-c", "open('"+word+"', 'w').close()"), r.policy)
		fixture.Must(t, err)
		runs.Go(func() {
			defer prepared.Close()
			result, err := prepared.Run(t.Context())
			r.expect(err == nil && slices.Equal(result.Changed, []string{word}), result, "its own file")
		})
	}
	fixture.Must(t, r.backend.Close())
	runs.Wait()
}

func TestPythonSetsPermissions(t *testing.T) {
	r := pythonRig(t)
	r.Sh("touch key tool .envrc; chmod 644 key tool a.txt")
	result := r.run(r.command("python3", "-c", `import os, pathlib, shutil
pathlib.Path("key").chmod(0o600)
os.chmod("tool", os.stat("tool").st_mode | 0o111)
shutil.copy2("a.txt", "copy")`))
	r.expect(r.Sh("stat -c %a key tool copy") == "600\n755\n644\n", result, "each mode")
	r.denies(`python3 -c 'import os; os.chmod(".envrc", 0o777)'`, cordon.OpWrite, "$WS/.envrc", true)
}
