package boundary

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// ErrNoListener means that no syscall can wait for an answer here. Build again with [cordon.Policy.Ask] off.
var ErrNoListener = errors.New("no listener")

// A HostError says that the host did not let the init process start or build the boundary.
// That may be for a lack of namespaces.
type HostError struct{ Refusal *cordon.Refusal }

func (e *HostError) Error() string { return e.Refusal.Error() }
func (e *HostError) Unwrap() error { return e.Refusal }

// CannotEnforce returns the refusal for a failure of an init process.
func CannotEnforce(err error) *cordon.Refusal {
	hint := "`cordon doctor` shows what this host can enforce"
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOSPC) {
		hint = hostcheck.NamespaceHint()
	}
	return cordon.RefuseHost(hint, cannotEnforce+": %v", err)
}

const cannotEnforce = "this host cannot enforce the boundary"

// IsCannotEnforce reports whether a refusal came from [CannotEnforce].
func IsCannotEnforce(refusal *cordon.Refusal) bool {
	return strings.HasPrefix(refusal.Message, cannotEnforce)
}

func (b *Boundary) setupFailure(err error) error {
	if errors.Is(err, mounts.ErrLayer) && b.previewsByOverlay() {
		return mounts.ErrNoOverlay
	}
	if failure, ok := errors.AsType[*initproc.SetupError](err); ok && failure.ListenerTaken {
		refusal := needsListener("enforce the boundary without namespaces", "")
		refusal.CannotConfine = true
		return refusal
	}
	return &HostError{Refusal: CannotEnforce(err)}
}

// needsListener returns the refusal for what cannot be done while another has the only seccomp listener.
func needsListener(task, otherWay string) *cordon.Refusal {
	cause, hint := hostcheck.TakenListener()
	return cordon.GatePolicy.Refuse(hint+otherWay, "this host cannot %s, as %s", task, cause)
}

// Lacks reports whether a boundary that is built goes without a guarantee.
func (b *Boundary) Lacks(guarantee cordon.Guarantee) bool {
	return slices.Contains(b.missing, guarantee)
}

func (b *Boundary) addMissing(guarantees ...cordon.Guarantee) {
	for _, guarantee := range guarantees {
		if !b.Lacks(guarantee) {
			b.missing = append(b.missing, guarantee)
		}
	}
}

// noteMissing adds what is known only once the boundary is built.
func (b *Boundary) noteMissing() {
	switch {
	case b.scope < notify.Writes || b.spec.Policy.Observe == cordon.ObserveOff:
		b.addMissing(cordon.GuaranteeDenials, cordon.GuaranteeChanged)
	case b.scope < notify.Reads:
		b.addMissing(cordon.GuaranteeReadDenials)
	}
	if b.scope == notify.Nothing && b.brokerConnects() {
		b.addMissing(cordon.GuaranteeUnixSockets)
	}
	if b.landlockAtCeiling {
		b.addMissing(cordon.GuaranteeHostPipes) // only the broker closes the named pipes there
	}
	if b.inside.SkippedOverlay {
		b.addMissing(cordon.GuaranteeHostCaches)
	}
}

// checkSufficient returns an error if the boundary as it was built cannot do what the policy needs.
func (b *Boundary) checkSufficient() error {
	if b.spec.Policy.RefuseMissing && len(b.missing) > 0 {
		if b.Lacks(cordon.GuaranteeHostPipes) {
			return ErrNoListener // it can ask after the run instead
		}
		return access.RefuseMissing(b.missing)
	}
	if b.scope != notify.Nothing {
		return nil
	}
	switch {
	case len(b.spec.Layers) > 0:
		return mounts.ErrNoMounts // nothing would move a directory, or a file between two mounts
	case b.asks():
		return ErrNoListener
	case len(b.rules.Hosts) > 0:
		return needsListener("carry connections", ", or allow no host")
	case len(b.rules.Sockets) > 0 && b.Lacks(cordon.GuaranteeUnixSockets):
		return needsListener("connect to a unix socket", ", or allow no socket")
	}
	return nil
}
