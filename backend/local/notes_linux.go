package local

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// protocol changes with whatever a keeper of an earlier Cordon would get wrong,
// such as a new field of the policy. Every keeper still answers opDescribe and opStop.
const protocol = 3

type op string

// Each of these opens a connection to a keeper, and gets one answer.
const (
	opDescribe       op = "describe"
	opStop           op = "stop"
	opBackground     op = "background"
	opStopBackground op = "stop-background"
	opBuild          op = "build"
)

// These follow opBuild. The keeper sends the second group.
const (
	opStart    op = "start"
	opSignal   op = "signal"
	opAnswer   op = "answer"
	opReport   op = "report"
	opHurry    op = "hurry"
	opHandOver op = "hand-over"

	opAsk      op = "ask"
	opWithdraw op = "withdraw"
	opStopped  op = "stopped"
	opEnded    op = "ended"
	opReply    op = ""
)

// A note goes to or from a keeper. Its op says which fields count.
type note struct {
	Op       op     `json:"op"`
	Protocol int    `json:"protocol,omitempty"`
	State    string `json:"state,omitempty"`
	Run      string `json:"run,omitempty"`
	Order    *order `json:"order,omitempty"`

	Asks     bool            `json:"asks,omitempty"`
	Signal   unix.Signal     `json:"signal,omitempty"`
	All      bool            `json:"all,omitempty"`
	Question cordon.Question `json:"question,omitzero"`
	Grant    cordon.Grant    `json:"grant,omitzero"`

	Sandbox    cordon.Sandbox    `json:"sandbox,omitzero"`
	Background cordon.Background `json:"background,omitzero"`
	Result     cordon.Result     `json:"result,omitzero"`
	Exit       initproc.Exit     `json:"exit,omitzero"`
	Refusal    *cordon.Refusal   `json:"refusal,omitempty"`
	Error      string            `json:"error,omitempty"`
}

// An order is a cell to build, and what of the caller's own state that depends on.
type order struct {
	Command cordon.Command     `json:"command"`
	Policy  cordon.Policy      `json:"policy"`
	Layers  []mounts.Step      `json:"layers,omitempty"`
	ABI     int                `json:"abi"`
	Streams [3]initproc.Stream `json:"streams"`
	Environ []string           `json:"environ"`
	Umask   int                `json:"umask"`
}

type line = ipc.Conn[note]

// failing adds an error, if there is one.
func (n note) failing(err error) note {
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		n.Refusal = refusal
	} else if err != nil {
		n.Error = err.Error()
	}
	return n
}

func (n note) err() error {
	switch {
	case n.Refusal != nil:
		return n.Refusal
	case n.Error == errNoListener.Error():
		return errNoListener
	case n.Error == mounts.ErrNoOverlay.Error():
		return mounts.ErrNoOverlay
	case n.Error != "":
		return errors.New(n.Error)
	}
	return nil
}
