//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

// heapVariable makes this program an embedder with a heap of that many MiB.
const heapVariable = "CORDON_COMPARE_HEAP"

// embedded runs true from this process, set up as in examples/embed.
func embedded(workspace string) (t trial, done func()) {
	state := store.DefaultDir()
	r := runner.Runner{Backend: local.New(state), Store: store.New(state, store.Options{})}
	stop := local.KeepSpare()
	return trial{"Cordon, Go library", func(ctx context.Context) error {
		result, err := r.Run(ctx, cordon.Command{Args: []string{"true"}}, cordon.DefaultPolicy(workspace))
		if err == nil && !succeeded(*result) {
			return fmt.Errorf("it gave %+v", *result)
		}
		return err
	}}, func() { stop(); _ = r.Store.Close() }
}

// embedder makes a run for each line of its input, while it holds a heap that the collector has to scan.
func embedder(ctx context.Context, mebibytes string) error {
	size, err := strconv.Atoi(mebibytes)
	if err != nil {
		return err
	}
	type node struct {
		next *node
		_    [504]byte
	}
	var heap *node
	for range size << 20 / 512 {
		heap = &node{next: heap}
	}
	runtime.GC()
	defer runtime.KeepAlive(heap)
	t, done := embedded(".")
	defer done()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println() {
		if err := t.run(ctx); err != nil {
			return err
		}
	}
	return nil
}
