// Package wasipython runs a WASI build of CPython under wazero, over a [vlink.View].
package wasipython

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"github.com/cordon-run/cordon/internal/virtual/vlink"
)

// A Python is compiled code. It holds nothing of any run, and is safe for concurrent use.
type Python struct {
	cache   wazero.CompilationCache
	runtime wazero.Runtime
	module  wazero.CompiledModule
}

// Load compiles a build, or finds it compiled in the state folder.
func Load(ctx context.Context, stateDir, path string) (_ *Python, err error) {
	code, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p := new(Python)
	p.cache, err = wazero.NewCompilationCacheWithDir(filepath.Join(Dir(stateDir), "compiled"))
	if err != nil {
		return nil, err
	}
	// With debug info, ending a run would first look up each frame of its stack in DWARF.
	p.runtime = wazero.NewRuntimeWithConfig(ctx,
		wazero.NewRuntimeConfig().WithCompilationCache(p.cache).WithCloseOnContextDone(true).WithDebugInfoEnabled(false))
	_, err = wasi_snapshot_preview1.Instantiate(ctx, p.runtime)
	if err == nil {
		p.module, err = p.runtime.CompileModule(experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)), code)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("compile %s: %w", path, err), p.Close())
	}
	return p, nil
}

// Close is for when no call of Run is left.
func (p *Python) Close() error {
	return errors.Join(p.runtime.Close(context.Background()), p.cache.Close(context.Background()))
}

// A Call is one start of Python. The view has its streams.
type Call struct {
	vlink.View
	Args, Env      []string
	Dir, Workspace string
}

// aborted is the status of a process that crashes by SIGABRT.
const aborted = 134

// Run returns the exit status. Each call has a new instance, with new memory.
func (p *Python) Run(ctx context.Context, call Call) int {
	args, env := start(call)
	mounts := wazero.NewFSConfig().(sysfs.FSConfig).WithSysFSMount(&files{view: call.View, root: "/"}, "/")
	// A build that embeds its library has a /usr of its own, and the longest match wins.
	if workspace := call.Workspace; strings.HasPrefix(workspace, "/usr/") {
		mounts = mounts.(sysfs.FSConfig).WithSysFSMount(&files{view: call.View, root: workspace + "/"}, workspace)
	}
	// The wrappers keep wazero from finding a descriptor of the host.
	config := wazero.NewModuleConfig().WithName("").WithArgs(args...).WithFSConfig(mounts).
		WithStdin(struct{ io.Reader }{call.Stdin}).
		WithStdout(struct{ io.Writer }{call.Stdout}).
		WithStderr(struct{ io.Writer }{call.Stderr}).
		WithRandSource(rand.Reader).WithSysWalltime().WithSysNanotime().WithOsyield(runtime.Gosched).
		WithNanosleep(func(ns int64) {
			select {
			case <-time.After(time.Duration(ns)):
			case <-ctx.Done():
			}
		}).WithStartFunctions()
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); name != "" {
			config = config.WithEnv(name, value)
		}
	}
	heap := &memory{reserve: call.Reserve}
	defer heap.release()
	instance, err := p.runtime.InstantiateModule(experimental.WithMemoryAllocator(ctx, heap), p.module, config)
	if err == nil {
		defer instance.Close(context.WithoutCancel(ctx))
		if main := instance.ExportedFunction("_start"); main != nil {
			_, err = main.Call(ctx)
		} else {
			err = errors.New("it is not a WASI command")
		}
	}
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		return int(exit.ExitCode() & 0xff)
	} else if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		fmt.Fprintf(call.Stderr, "%s: %s\n", call.Args[0], reason)
		return aborted
	}
	return 0
}

// memory is an instance's, counted against the run's.
type memory struct {
	reserve func(int64) bool
	data    []byte
	held    int64
}

func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

func (m *memory) Reallocate(size uint64) []byte {
	more := int64(size) - int64(len(m.data))
	if m.reserve(more) {
		m.held += more
	} else if m.data != nil { // wazero cannot do without the first pages
		return nil
	}
	m.data = append(m.data, make([]byte, more)...)
	return m.data
}

// Free does nothing, as wazero may call it while the code still runs.
func (*memory) Free() {}

func (m *memory) release() { m.reserve(-m.held) }
