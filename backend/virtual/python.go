package virtual

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime/debug"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
	"github.com/cordon-run/cordon/internal/virtual/vshell"
	"github.com/cordon-run/cordon/internal/virtual/wasipython"
)

var pythons = []string{"python", "python3"}

func (b *Backend) pythonPath() string { return cmp.Or(b.options.Python, wasipython.Path(b.stateDir)) }

func noPython(program, hint string, reason any) error {
	return cordon.GateInterpreter.Refuse(hint, "the virtual backend cannot run %s: %v", program, reason)
}

func (b *Backend) findPython(program string) error {
	for _, setting := range [][2]string{{"python_lib", b.options.PythonLib}, {"packages", b.options.Packages}} {
		if info, err := os.Stat(setting[1]); setting[1] != "" && (err != nil || !info.IsDir()) {
			return noPython(program, "correct "+setting[0]+" under [virtual]", setting[1]+" is not a folder")
		}
	}
	switch info, err := os.Stat(b.pythonPath()); {
	case err == nil && info.Mode().IsRegular():
		return nil
	case b.options.Python == "":
		return noPython(program, "run `cordon virtual setup`", "Python is not set up")
	}
	return noPython(program, "correct python under [virtual], or remove it and run `cordon virtual setup`",
		b.options.Python+" is not a file")
}

const badPythonHint = "python under [virtual] must be a WASI CPython, and the state folder writable"

// preloadPython is for a command that is Python itself, as loading is not the command's time.
func (b *Backend) preloadPython(ctx context.Context, p *process, program string) error {
	defer context.AfterFunc(ctx, p.kill)()
	var refusal error
	err := p.Serve(vlink.Job{}, vlink.Host{
		Loading: func(bool) {},
		Broke:   func(reason string) { refusal = noPython(program, badPythonHint, reason) },
	})
	if ctx.Err() != nil {
		b.finishCompiling()
		return ctx.Err()
	}
	if err != nil {
		p.kill()
		return noPython(program, badPythonHint, p.crash())
	}
	return refusal
}

// finishCompiling follows a run that ended while Python was loading. Runs that are all
// too short to compile it would otherwise never find it compiled.
func (b *Backend) finishCompiling() {
	go b.compiling.Do(func() {
		if python, err := wasipython.Load(context.Background(), b.stateDir, b.pythonPath()); err == nil {
			_ = python.Close() // it holds only memory
		}
	})
}

// A pythonCache is the interpreter's Python, loaded when it is first needed.
type pythonCache struct {
	mu     sync.Mutex
	file   fs.FileInfo
	loaded *wasipython.Python
}

func (in *interpreter) loadPython(ctx context.Context) (*wasipython.Python, error) {
	cache, path := &in.python, in.backend.pythonPath()
	cache.mu.Lock()
	defer cache.mu.Unlock()
	file, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if cache.loaded != nil && os.SameFile(cache.file, file) && cache.file.ModTime().Equal(file.ModTime()) {
		return cache.loaded, nil
	}
	defer in.link.Loading()()
	defer debug.FreeOSMemory() // before the run's limit holds again
	// The compiler is not held to the run's limit.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	cache.file = file
	cache.loaded, err = wasipython.Load(context.WithoutCancel(ctx), in.backend.stateDir, path)
	return cache.loaded, err
}

func (in *interpreter) runPython(ctx context.Context, call vshell.Call, workspace string) int {
	if err := in.backend.findPython(call.Args[0]); err != nil {
		fmt.Fprintln(call.Stderr, err)
		return 127
	}
	python, err := in.loadPython(ctx)
	if err != nil {
		fmt.Fprintln(call.Stderr, noPython(call.Args[0], badPythonHint, err))
		return 127
	}
	return python.Run(ctx, wasipython.Call{
		View: call.View, Args: call.Args, Env: call.Env, Dir: call.Dir, Workspace: workspace,
	})
}
