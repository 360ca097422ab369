package statedir

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

var one = TurnCaps{PerTenant: 1, Total: 1}

// With holdIn set, the test binary holds a turn until its input ends.
const holdIn = "CORDON_TEST_HOLD_IN"

func TestMain(m *testing.M) {
	if dir := os.Getenv(holdIn); dir != "" {
		ticket, err := DrawTicket(dir, "a", one)
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		ticket.Return()
		return
	}
	m.Run()
}

func draw(t *testing.T, dir, tenant string, caps TurnCaps) *Ticket {
	t.Helper()
	ticket, err := DrawTicket(dir, tenant, caps)
	fixture.Must(t, err)
	t.Cleanup(ticket.Return)
	return ticket
}

func due(t *testing.T, ticket *Ticket) bool {
	t.Helper()
	due, err := ticket.Due()
	fixture.Must(t, err)
	return due
}

func TestWhoseTurnItIs(t *testing.T) {
	for name, c := range map[string]struct {
		caps TurnCaps
		// Each step has a tenant's letter for each ticket: a capital if it is due, and a dot once it is returned.
		steps string
	}{
		"per tenant":           {TurnCaps{2, 9}, "AAaa A.Aa ..AA"},
		"in total":             {TurnCaps{9, 2}, "ABcd .BCd .B.D"},
		"by arrival":           {one, "Azbya .Zbya .Z.ya ...Ya ....A"},
		"past another's queue": {TurnCaps{1, 2}, "AaaaBc .AaaBc .Aaa.C"},
	} {
		dir, steps := t.TempDir()+"/new", strings.Fields(c.steps)
		var tickets []*Ticket
		for _, tenant := range strings.ToLower(steps[0]) {
			tickets = append(tickets, draw(t, dir, "../-"+string(tenant), c.caps))
		}
		for _, step := range steps {
			for i, ticket := range tickets {
				if step[i] == '.' {
					ticket.Return()
				} else if due(t, ticket) != (step[i] < 'a') {
					t.Errorf("%s: ticket %d is not as in %s", name, i, step)
				}
			}
		}
	}
}

func TestTheCapsHoldAndNoTurnIsWastedOrTakenBack(t *testing.T) {
	dir := t.TempDir()
	property.Check(t, func(r *rapid.T) {
		type caller struct {
			*Ticket
			tenant string
			going  bool
		}
		caps := TurnCaps{rapid.IntRange(1, 3).Draw(r, "per tenant"), rapid.IntRange(1, 4).Draw(r, "total")}
		var queue []caller
		defer func() {
			for _, c := range queue {
				c.Return()
			}
		}()
		for range 20 {
			if i := rapid.IntRange(-6, 3).Draw(r, "leaves"); i >= 0 && i < len(queue) {
				queue[i].Return()
				queue = slices.Delete(queue, i, i+1)
			} else {
				tenant := rapid.StringMatching("[abc]").Draw(r, "tenant")
				queue = append(queue, caller{draw(t, dir, tenant, caps), tenant, false})
			}
			going, total := map[string]int{}, 0
			for i, c := range queue {
				if queue[i].going = due(t, c.Ticket); queue[i].going {
					going[c.tenant], total = going[c.tenant]+1, total+1
				} else if c.going {
					r.Fatalf("ticket %d lost its turn", i)
				}
			}
			for _, c := range queue {
				if total > caps.Total || going[c.tenant] > caps.PerTenant || !c.going && total < caps.Total && going[c.tenant] < caps.PerTenant {
					r.Fatalf("going: %v of %v", going, queue)
				}
			}
		}
	})
}

func TestCallersAtOnceAllGetATurnOfTheirOwn(t *testing.T) {
	dir := t.TempDir()
	var inside atomic.Int32
	var all sync.WaitGroup
	for i := range 16 {
		all.Go(func() {
			ticket, err := DrawTicket(dir, fmt.Sprint(i%3), one)
			if err != nil {
				t.Error(err)
				return
			}
			defer ticket.Return()
			err = ticket.Await(t.Context())
			defer inside.Add(-1)
			n := inside.Add(1)
			if still, _ := ticket.Due(); err != nil || n > 1 || !still {
				t.Errorf("%d inside: %v", n, err)
			}
		})
	}
	all.Wait()
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left: %v, %v", left, err)
	}
}

func TestAKilledHolderGivesUpItsTurn(t *testing.T) {
	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), "/proc/self/exe")
	holder.Env = []string{holdIn + "=" + dir}
	_, inErr := holder.StdinPipe()
	out, outErr := holder.StdoutPipe()
	fixture.Must(t, errors.Join(inErr, outErr, holder.Start()))
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "<nil>\n" {
		t.Fatal(line, err)
	}
	next := draw(t, dir, "b", one)
	if due(t, next) {
		t.Error("the cap does not hold across processes")
	}
	fixture.Must(t, holder.Process.Kill())
	_ = holder.Wait()
	if got := due(t, next); !got {
		t.Error("the turn is still taken")
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("left: %v", left)
	}
}

// As when the process has run out of descriptors.
func TestATicketThatCannotBeOpenedIsNotTakenForDead(t *testing.T) {
	dir := t.TempDir()
	first, second := draw(t, dir, "a", one).file.Name(), draw(t, dir, "a", one)
	fixture.Must(t, errors.Join(os.Remove(first), os.Symlink(first, first)))
	if due, err := second.Due(); due {
		t.Errorf("got %v and %v", due, err)
	}
}

func TestACancelledWaitGivesItsCauseAndHoldsUpNoOne(t *testing.T) {
	dir := t.TempDir()
	first, second, third := draw(t, dir, "a", one), draw(t, dir, "a", one), draw(t, dir, "a", one)
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("no longer wanted")
	go cancel(cause)
	if err := second.Await(ctx); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	if second.Return(); due(t, third) {
		t.Error("leaving the queue freed a turn")
	}
	go first.Return()
	fixture.Must(t, third.Await(t.Context()))
}
