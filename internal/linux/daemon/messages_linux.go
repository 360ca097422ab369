package daemon

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// protocol changes with whatever a daemon of an earlier Cordon would get wrong,
// such as a new field of the policy. Every daemon still answers opDescribe and opStop.
const protocol = 8

type op string

// Each of these opens a connection to a daemon, and gets one answer.
const (
	opDescribe       op = "describe"
	opStop           op = "stop"
	opBackground     op = "background"
	opStopBackground op = "stop-background"
	opPublish        op = "publish"
	opBuild          op = "build"
)

// These follow opBuild. The daemon sends the second group.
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

// A message goes to or from a daemon. Its op says which fields count.
type message struct {
	Op       op            `json:"op"`
	Protocol int           `json:"protocol,omitempty"`
	State    string        `json:"state,omitempty"`
	Run      string        `json:"run,omitempty"`
	Build    *buildRequest `json:"build,omitempty"`
	// HasProxy is [inspect.Linked] of the daemon's own binary, which it takes over before that is set.
	HasProxy bool `json:"has_proxy,omitempty"`
	// Landlock has a new daemon do without namespaces.
	Landlock bool `json:"landlock,omitempty"`

	Asks     bool            `json:"asks,omitempty"`
	Signal   unix.Signal     `json:"signal,omitempty"`
	All      bool            `json:"all,omitempty"`
	Question cordon.Question `json:"question,omitzero"`
	Grant    cordon.Grant    `json:"grant,omitzero"`
	Pause    time.Duration   `json:"pause,omitempty"`
	Activity cordon.Activity `json:"activity,omitzero"`

	Sandbox    cordon.Sandbox    `json:"sandbox,omitzero"`
	Port       cordon.Port       `json:"port,omitzero"`
	Background cordon.Background `json:"background,omitzero"`
	Result     cordon.Result     `json:"result,omitzero"`
	Exit       initproc.Exit     `json:"exit,omitzero"`

	// Unavailable says that another daemon would not have refused.
	Unavailable bool `json:"unavailable,omitempty"`
	// At most one of these is set, by withError.
	Refusal      *cordon.Refusal `json:"refusal,omitempty"`
	NoListener   bool            `json:"no_listener,omitempty"`
	NoOverlay    bool            `json:"no_overlay,omitempty"`
	NoNamespaces bool            `json:"no_namespaces,omitempty"`
	Error        string          `json:"error,omitempty"`
}

// A buildRequest is a boundary to build, and what of the caller's own state that depends on.
type buildRequest struct {
	Command cordon.Command     `json:"command"`
	Policy  cordon.Policy      `json:"policy"`
	Layers  []mounts.Step      `json:"layers,omitempty"`
	ABI     int                `json:"abi"`
	Streams [3]initproc.Stream `json:"streams"`
	Extra   []int              `json:"extra,omitempty"`
	Secrets []secrets.Binding  `json:"secrets,omitempty"`
	// Host is the policy's and Saving the command's, which are not part of their JSON.
	Host   cordon.Host   `json:"host"`
	Saving cordon.Saving `json:"saving"`
	// Listens says that the command has an Activity, and Trail is the command's too.
	Listens bool         `json:"listens,omitempty"`
	Trail   cordon.Trail `json:"trail,omitzero"`
}

type conn = ipc.Conn[message]

// withError adds an error, which may be nil. Those that a caller acts on keep their identity.
func (m message) withError(err error) message {
	refusal, refused := errors.AsType[*cordon.Refusal](err)
	switch {
	case refused:
		m.Refusal = refusal
	case errors.Is(err, boundary.ErrNoListener):
		m.NoListener = true
	case errors.Is(err, mounts.ErrNoOverlay):
		m.NoOverlay = true
	case errors.Is(err, mounts.ErrNoNamespaces):
		m.NoNamespaces = true
	case err != nil:
		m.Error = err.Error()
	}
	return m
}

func (m message) err() error {
	switch {
	case m.Refusal != nil:
		return m.Refusal
	case m.NoListener:
		return boundary.ErrNoListener
	case m.NoOverlay:
		return mounts.ErrNoOverlay
	case m.NoNamespaces:
		return mounts.ErrNoNamespaces
	case m.Error != "":
		return errors.New(m.Error)
	}
	return nil
}
