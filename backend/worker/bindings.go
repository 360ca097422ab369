package worker

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

var usualInterpreters = []string{"bash", "dash", "fish", "node", "pwsh", "python", "python3", "sh", "uv", "zsh"}

const maxBindings = 256

// A binder is the worker's side: it finds and hashes programs.
type binder struct{ hashed sync.Map }

type hashed struct {
	stamp any
	sum   string
}

// bind looks each name up as a command with this PATH would.
func (b *binder) bind(names []string, search string) (bindings []protocol.Binding) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		for _, dir := range filepath.SplitList(search) {
			if !filepath.IsAbs(dir) || strings.Contains(name, "/") {
				continue
			}
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				bindings = append(bindings, protocol.Binding{Name: name, Path: path, Sum: b.sum(paths.Canonical(path))})
				break
			}
		}
	}
	return bindings
}

// sum reads a program again only if it has changed. It is empty for one that can be run but not read.
func (b *binder) sum(path string) string {
	stamp := stampOf(path)
	if last, ok := b.hashed.Load(path); ok && stamp != nil && last.(hashed).stamp == stamp {
		return last.(hashed).sum
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	b.hashed.Store(path, hashed{stamp, sum})
	return sum
}

func bound(bindings []protocol.Binding, name string) *protocol.Binding {
	if i := slices.IndexFunc(bindings, func(b protocol.Binding) bool { return b.Name == name }); i >= 0 {
		return &bindings[i]
	}
	return nil
}

func soundBindings(bindings []protocol.Binding) bool {
	return len(bindings) <= maxBindings && !slices.ContainsFunc(bindings, func(b protocol.Binding) bool {
		return b.Name == "" || b.Path == "" || len(b.Name)+len(b.Path)+len(b.Sum) > maxText
	})
}

// known is the requester's side: what the worker first announced, by what it was asked.
type known struct {
	mu   sync.Mutex
	held map[string][]protocol.Binding
}

func keyFor(hello protocol.Hello) string {
	return strings.Join(append([]string{hello.Search}, hello.Names...), "\x00")
}

// hold returns the bindings that the worker is held to.
func (k *known) hold(hello protocol.Hello, announced []protocol.Binding) []protocol.Binding {
	k.mu.Lock()
	defer k.mu.Unlock()
	if first := k.held[keyFor(hello)]; len(first) > 0 {
		return first
	}
	if k.held == nil || len(k.held) >= 1024 {
		k.held = map[string][]protocol.Binding{}
	}
	k.held[keyFor(hello)] = announced
	return announced
}

// forget is for after a mismatch has been reported, or an upgrade would fail every later run.
func (k *known) forget(hello protocol.Hello) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.held, keyFor(hello))
}

func (k *known) has(name string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return bound(k.held[keyFor(protocol.Hello{})], name) != nil
}
