package initproc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

func newChannels(t *testing.T) (parent, child channel) {
	t.Helper()
	s, end, err := newSandbox(noNamespaces)
	if err != nil {
		t.Fatal(err)
	}
	child = channel{os.NewFile(uintptr(end), "child")}
	t.Cleanup(func() { _, _ = s.Close(), child.Close() })
	return s.channel, child
}

func TestEveryMessageArrivesWithItsTypeAndDescriptors(t *testing.T) {
	parent, child := newChannels(t)
	messages := []message{
		&sendSignal{Signal: unix.SIGTERM, All: true},
		&allExited{Exit: Exit{Status: 9, CPU: 5, MaxRSS: 1 << 40, OverProcs: true}},
		&rebind{Path: strings.Repeat("x", maxBody-4)},
		&rebind{Path: strings.Repeat("x", maxBody)},
	}
	for _, known := range messageTypes {
		messages = append(messages, reflect.New(reflect.TypeOf(known).Elem()).Interface())
	}
	for _, sent := range messages {
		if err := parent.send(sent, 2); err != nil {
			t.Fatal(err)
		}
		got, files, err := child.receive()
		closeAll(files)
		if err != nil || len(files) != 1 || !reflect.DeepEqual(got, sent) {
			t.Errorf("%T: got a %T, %d descriptors and %v", sent, got, len(files), err)
		}
	}
}

func TestTheTextOfACrashIsNoMessage(t *testing.T) {
	parent, child := newChannels(t)
	for _, text := range []string{"panic: ", "fatal error: all goroutines are asleep - deadlock!\n"} {
		if _, err := child.WriteString(text); err != nil {
			t.Fatal(err)
		}
		if m, _, err := parent.receive(); !errors.Is(err, io.EOF) {
			t.Errorf("%q: got %v and %v", text, m, err)
		}
	}
}

func TestASetupErrorKeepsItsCauseAcrossTheChannel(t *testing.T) {
	parent, child := newChannels(t)
	for cause, inLayer := range map[error]bool{
		fmt.Errorf("%w of /a: %w", mounts.ErrLayer, unix.EPERM): true,
		fmt.Errorf("%v of /a: %w", mounts.ErrLayer, unix.EPERM): false, //nolint:errorlint // the same text alone
	} {
		if err := child.send(&setupFailed{Err: newSetupError(cause)}); err != nil {
			t.Fatal(err)
		}
		_, err := (&Sandbox{channel: parent}).Ready()
		if !errors.Is(err, unix.EPERM) || errors.Is(err, mounts.ErrLayer) != inLayer || err.Error() != cause.Error() {
			t.Errorf("in a layer: %v, got %#v", inLayer, err)
		}
	}
}
