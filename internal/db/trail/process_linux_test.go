package trail

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const (
	roleVariable = "CORDON_TEST_ROLE"
	shortLease   = time.Second
	writers      = 24
)

func together(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

// play is the main function of the processes that these tests start.
func play(role string) {
	s, ctx, later := connect(os.Getenv("CORDON_TEST_URL"), os.Args[1], shortLease, Options{}), context.Background(), time.Now().Add(time.Hour)
	must := func(_ any, err error) {
		if err != nil {
			panic(err)
		}
	}
	if role == "holder" {
		_, _, err := s.Accept(ctx, Acceptance{ID: "queued"})
		must(nil, err)
		must(s.Begin(ctx, "running", Request{}, cordon.Policy{}))
		must(s.Wait(ctx, "asks", Offer{Expires: later}))
		fmt.Println("holding")
		must(io.ReadAll(os.Stdin))
		return
	}
	together(writers, func(i int) {
		s := s.ForTenant(fmt.Sprint(i%2), s.dir)
		// A write that fails must leave the rest of its batch alone.
		if _, err := s.Begin(ctx, NewID(), Request{Elevates: "none"}, cordon.Policy{}); !errors.Is(err, ErrNoOffer) {
			panic(err)
		}
		recording, err := s.Begin(ctx, NewID(), Request{}, cordon.Policy{})
		must(nil, err)
		must(nil, recording.Finish(ctx, cordon.Result{Status: cordon.StatusExited, Stdout: "out"}, nil, &Offer{Expires: later}))
	})
	must(nil, s.Close())
}

func (e *engine) command(t *testing.T, role, dir string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role, "CORDON_TEST_URL="+e.urls[dir]), os.Stderr
	return cmd
}

// They also race to make the tables and the key.
func TestProcessesWriteAtOnce(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			const processes = 3
			dir := t.TempDir()
			root := e.open(t, dir, Options{})
			together(processes, func(int) {
				if err := e.command(t, "writer", dir).Run(); err != nil {
					t.Error(err)
				}
			})
			for _, tenant := range []string{"0", "1"} {
				s := root.ForTenant(tenant, dir)
				hasEvents(t, s, processes*writers)
				ids, err := found(t.Context(), s, Filter{Status: cordon.StatusExited})
				for _, id := range ids {
					_, offerErr := s.Offer(t.Context(), id)
					err = errors.Join(err, offerErr)
				}
				if err != nil || len(ids) != processes*writers/2 {
					t.Errorf("got %d runs and %v", len(ids), err)
				}
			}
		})
	}
}

func TestAKilledProcessLetsGo(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			e.open(t, dir, Options{})
			s, holder := closing(t, connect(e.urls[dir], dir, shortLease, Options{})), e.command(t, "holder", dir)
			_, inErr := holder.StdinPipe()
			out, outErr := holder.StdoutPipe()
			fixture.Must(t, errors.Join(inErr, outErr, holder.Start()))
			_, err := bufio.NewReader(out).ReadString('\n')
			fixture.Must(t, err)
			if e.server != nil {
				execute(t, s, "UPDATE holds SET since = '2000-01-01'") // so only the lease keeps them
			}
			waits := func(n int) func() bool {
				return func() bool {
					requests, err := s.Requests(t.Context())
					return err == nil && len(requests) == n
				}
			}
			comesToFind(t, s, StatusQueued, "queued")
			comesToFind(t, s, StatusRunning, "running")
			eventually(t, "the request", waits(1))

			fixture.Must(t, holder.Process.Kill())
			_ = holder.Wait()
			comesToFind(t, s, StatusInterrupted, "running", "queued")
			eventually(t, "the request to go", waits(0))
		})
	}
}

func TestAWriteThatWaitsCanBeCancelled(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			s := e.open(t, t.TempDir(), Options{})
			ctx, cancel := context.WithCancel(t.Context())
			fixture.Must(t, s.write(t.Context(), func(tx *txn) error {
				waited := make(chan error)
				go func() { waited <- s.note(ctx, kindSandbox, "", "cancelled") }()
				eventually(t, "it to queue", func() bool {
					q := s.queue()
					q.mu.Lock()
					defer q.mu.Unlock()
					return len(q.waiting) == 1
				})
				if cancel(); !errors.Is(<-waited, context.Canceled) {
					t.Error("it was not cancelled")
				}
				// More than a page.
				for range 300 {
					fixture.Must(t, s.append(tx, kindSandbox, "", "kept"))
				}
				return nil
			}))
			hasEvents(t, s, 300)
		})
	}
}
