package virtual

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/vshell"
	"github.com/cordon-run/cordon/internal/wasipython"
)

var pythons = []string{"python", "python3"}

func (b *Backend) pythonPath() string { return cmp.Or(b.options.Python, wasipython.Path(b.stateDir)) }

func noPython(program, hint string, reason any) error {
	return &cordon.Refusal{Gate: cordon.GateInterpreter, Message: fmt.Sprintf("the virtual backend cannot run %s: %v", program, reason), Hint: hint}
}

func (b *Backend) findPython(program string) (fs.FileInfo, error) {
	for _, setting := range [][2]string{{"python_lib", b.options.PythonLib}, {"packages", b.options.Packages}} {
		if info, err := os.Stat(setting[1]); setting[1] != "" && (err != nil || !info.IsDir()) {
			return nil, noPython(program, "correct "+setting[0]+" under [virtual]", setting[1]+" is not a folder")
		}
	}
	switch info, err := os.Stat(b.pythonPath()); {
	case err == nil && info.Mode().IsRegular():
		return info, nil
	case b.options.Python == "":
		return nil, noPython(program, "run `cordon virtual setup`", "Python is not set up")
	}
	return nil, noPython(program, "correct python under [virtual], or remove it and run `cordon virtual setup`", b.options.Python+" is not a file")
}

// loaded is a Python and those who use it. Its code is unmapped only after the last of them.
type loaded struct {
	file   fs.FileInfo
	users  atomic.Int64
	ready  chan struct{}
	python *wasipython.Python
	err    error
}

func (l *loaded) release() {
	if l.users.Add(-1) == 0 && l.python != nil {
		_ = l.python.Close() // it holds only memory
	}
}

// keep needs the lock.
func (b *Backend) keep(l *loaded) {
	if b.kept != nil {
		b.kept.release()
	}
	if b.kept = l; l != nil {
		l.users.Add(1)
	}
}

// load returns a Python that may not be ready yet, for the caller to release.
func (b *Backend) load(file fs.FileInfo) *loaded {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l := b.kept; l != nil && os.SameFile(l.file, file) && l.file.ModTime().Equal(file.ModTime()) {
		l.users.Add(1)
		return l
	}
	l := &loaded{file: file, ready: make(chan struct{})}
	if l.users.Store(2); b.options.Reuse && !b.closed {
		b.keep(l)
	}
	// It goes on after a run that gives up, so that the next finds it compiled.
	go func() {
		defer l.release()
		defer close(l.ready)
		l.python, l.err = wasipython.Load(context.Background(), b.stateDir, b.pythonPath())
		b.mu.Lock()
		defer b.mu.Unlock()
		if l.err != nil && b.kept == l {
			b.keep(nil)
		}
	}()
	return l
}

// A runPython is the Python of one run, loaded when it is first needed.
type runPython struct {
	backend *Backend

	mu     sync.Mutex
	loaded *loaded
	closed bool
}

// use returns a Python that is ready, for the caller to release.
func (p *runPython) use(ctx context.Context, program string) (*loaded, error) {
	l, err := p.hold(program)
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.ready:
		if l.err == nil {
			return l, nil
		}
		err = noPython(program, "python under [virtual] must be a WASI CPython, and the state folder writable", l.err)
	}
	l.release()
	return nil, err
}

func (p *runPython) hold(program string) (*loaded, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, context.Canceled
	}
	if p.loaded == nil {
		file, err := p.backend.findPython(program)
		if err != nil {
			return nil, err
		}
		p.loaded = p.backend.load(file)
	}
	p.loaded.users.Add(1)
	return p.loaded, nil
}

func (p *runPython) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed && p.loaded != nil {
		p.loaded.release()
	}
	p.closed = true
}

func (r *run) startPython(ctx context.Context, call vshell.Call) int {
	l, err := r.python.use(ctx, call.Args[0])
	if err != nil {
		fmt.Fprintln(call.Stderr, err)
		return 127
	}
	defer l.release()
	return l.python.Run(ctx, wasipython.Call{View: call.View, Args: call.Args, Env: call.Env, Dir: call.Dir, Reserve: r.memory.reserve})
}
