package statedir

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

// TurnCaps are the most turns at once.
type TurnCaps struct{ PerTenant, Total int }

// A Ticket is a place in the queue: a numbered file that is locked for as long as its process lives.
type Ticket struct {
	dir, name string
	caps      TurnCaps
	file      *os.File
}

const pollEvery = 20 * time.Millisecond

// DrawTicket joins the queue in dir.
func DrawTicket(dir, tenant string, caps TurnCaps) (*Ticket, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	counter, err := filelock.OpenDir(dir)
	if err != nil {
		return nil, err
	}
	defer counter.Close()
	if err := filelock.Wait(counter); err != nil {
		return nil, err
	}
	drawn, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	// By the clock, so that a number is not used again while someone is removing its file.
	number := uint64(time.Now().UnixNano())
	for _, ticket := range drawn {
		text, _, _ := strings.Cut(ticket.Name(), "-")
		last, _ := strconv.ParseUint(text, 10, 64)
		number = max(number, last+1)
	}
	t := &Ticket{dir: dir, name: fmt.Sprintf("%020d-%.8x", number, sha256.Sum256([]byte(tenant))), caps: caps}
	t.file, err = os.OpenFile(filepath.Join(dir, t.name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := filelock.Wait(t.file); err != nil {
		return nil, errors.Join(err, t.file.Close())
	}
	return t, nil
}

// Due reports whether it is the ticket's turn, which then lasts until [Ticket.Return].
// Those that only wait for their own tenant do not hold up another.
func (t *Ticket) Due() (bool, error) {
	tickets, err := os.ReadDir(t.dir)
	if err != nil {
		return false, err
	}
	_, own, _ := strings.Cut(t.name, "-")
	ahead := map[string]int{}
	total := 0
	for _, ticket := range tickets {
		_, tenant, _ := strings.Cut(ticket.Name(), "-")
		if ticket.Name() >= t.name || ahead[tenant] >= t.caps.PerTenant {
			continue
		}
		path := filepath.Join(t.dir, ticket.Name())
		if !filelock.Held(path) {
			_ = os.Remove(path) // its process was killed
			continue
		}
		ahead[tenant]++
		total++
		if ahead[own] >= t.caps.PerTenant || total >= t.caps.Total {
			return false, nil
		}
	}
	return true, nil
}

// Await returns when it is the ticket's turn, or with the cause of ctx's end.
func (t *Ticket) Await(ctx context.Context) error {
	for ticks := time.Tick(pollEvery); ; {
		if due, err := t.Due(); due || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticks:
		}
	}
}

// Return ends the turn, or leaves the queue.
func (t *Ticket) Return() {
	filelock.Remove(t.file)
}
