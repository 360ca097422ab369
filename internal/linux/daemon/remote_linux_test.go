package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func newConns(t *testing.T) (ends [2]*conn) {
	t.Helper()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	fixture.Must(t, err)
	for i, fd := range pair {
		ends[i], err = ipc.Over[message](os.NewFile(uintptr(fd), "conn"))
		fixture.Must(t, err)
		t.Cleanup(func() { _ = ends[i].Close() })
	}
	return ends
}

func TestNobodyIsAskedOnceTheCommandHasEnded(t *testing.T) {
	ends := newConns(t)
	r := &Remote{conn: ends[0], ended: make(chan struct{}), replies: make(chan message, 1)}
	go r.listen(func(context.Context, cordon.Question) cordon.Grant { return cordon.Grant{Write: []string{"/asked"}} })
	fixture.Must(t, ends[1].Send(message{Op: opEnded}))
	fixture.Must(t, ends[1].Send(message{Op: opAsk}))
	if m, _, err := ends[1].Receive(); err != nil || m.Op != opAnswer || !m.Grant.Empty() {
		t.Errorf("got %+v and %v", m, err)
	}
}

func TestAnErrorKeepsItsIdentityAndNotByItsText(t *testing.T) {
	ends := newConns(t)
	carry := func(sent error) error {
		fixture.Must(t, ends[0].Send(message{}.withError(sent)))
		m, _, err := ends[1].Receive()
		fixture.Must(t, err)
		return m.err()
	}
	for _, known := range []error{boundary.ErrNoListener, mounts.ErrNoOverlay} {
		if got := carry(fmt.Errorf("wrapped: %w", known)); !errors.Is(got, known) {
			t.Errorf("%v arrived as %v", known, got)
		}
		if got := carry(errors.New(known.Error())); got == nil || errors.Is(got, known) {
			t.Errorf("the text of %v arrived as %#v", known, got)
		}
	}
}
