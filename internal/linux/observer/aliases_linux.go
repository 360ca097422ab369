package observer

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/broker"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// TODO(lead): delete this file once backend/local and bench use broker, notify and Recorder themselves.
// It is the only one here that imports broker.

type (
	// Bare is [broker.Landlock].
	Bare = broker.Landlock
	// Scope is [notify.Scope].
	Scope = notify.Scope
	// Layer is [fileview.Layer].
	Layer = fileview.Layer
	// DiagConn is [sockdiag.Conn].
	DiagConn = sockdiag.Conn
)

// The scopes of package notify.
const (
	Nothing  = notify.Nothing
	Connects = notify.Connects
	Writes   = notify.Writes
	Reads    = notify.Reads
	Walks    = notify.Walks
)

// Filter is [notify.Filter].
func Filter(scope Scope) []seccomp.Rule { return notify.Filter(scope) }

// BareFilter is [broker.LandlockFilter].
func BareFilter(signals bool) []seccomp.Rule { return broker.LandlockFilter(signals) }

// Config is [broker.Config], with the fields of [broker.Namespaces] and with Bare in place of Tier.
type Config struct {
	Rules         *access.Rules
	Guard         *guard.Guard
	Listener      seccomp.Listener
	Filter        seccomp.Program
	Scope         Scope
	Quiet         bool
	Root          int
	Network       DiagConn
	Layers        []Layer
	State         string
	Temp          string
	Rebind        func(path string) error
	ChangingCache func() error
	Connects      bool
	Shared        bool
	Published     []uint16
	Gateway       *egress.Gateway
	Bare          *Bare
	Ask           func(context.Context, cordon.Question) cordon.Grant
	Widen         func(cordon.Grant) (*access.Rules, error)
}

// An Observer is a broker with its recorder.
type Observer struct {
	*broker.Broker
	Guard    *guard.Guard
	recorder *Recorder
}

// New is [broker.New] with a new [Recorder].
func New(c Config) (*Observer, error) {
	var tier broker.Tier = &broker.Namespaces{Temp: c.Temp, Rebind: c.Rebind, Shared: c.Shared}
	if c.Bare != nil {
		tier = c.Bare
	}
	recorder := NewRecorder(!c.Quiet)
	b, err := broker.New(broker.Config{
		Rules:         c.Rules,
		Guard:         c.Guard,
		Tier:          tier,
		Reporter:      recorder,
		Quiet:         c.Quiet,
		Listener:      c.Listener,
		Filter:        c.Filter,
		Scope:         c.Scope,
		Root:          c.Root,
		Layers:        c.Layers,
		State:         c.State,
		ChangingCache: c.ChangingCache,
		Network:       c.Network,
		Gateway:       c.Gateway,
		Connects:      c.Connects,
		Published:     c.Published,
		Ask:           c.Ask,
		Widen:         c.Widen,
	})
	if err != nil {
		return nil, err
	}
	return &Observer{Broker: b, Guard: c.Guard, recorder: recorder}, nil
}

// Report is [Recorder.Report] within [broker.Broker.Inspect].
func (o *Observer) Report(result *cordon.Result, anew bool) {
	o.Inspect(func(rules *access.Rules) { o.recorder.Report(result, rules, anew) })
}
