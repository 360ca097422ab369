package worker

import (
	"errors"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	wire "github.com/cordon-run/cordon/internal/worker/protocol"
)

func TestRefuseMissingStopsARemoteRunBeforeAnythingIsSent(t *testing.T) {
	r := viaSocket(t)
	r.policy.RefuseMissing = true
	r.refused("lack host-caches, outside-denials")
	r.Sh(`test -z "$(ls ` + r.server.StateDir + `/contents)"`)
}

// With nothing observed, a run lacks denials on any host.
func TestTheChildIsToldToRefuseMissing(t *testing.T) {
	r := viaChild(t)
	r.policy.RefuseMissing = true
	r.works("true")
	r.policy.Observe = cordon.ObserveOff
	r.refused("lack denials")
}

func TestARequestCannotLiftAServersRefuseMissing(t *testing.T) {
	r := viaSocket(t, func(r *rig) { r.server.Policy.RefuseMissing = true })
	r.works("true")
	r.policy.Observe = cordon.ObserveOff
	_, err := r.try(t.Context(), r.shell("true"))
	if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.Contains(refusal.Hint, "the worker's own setting") {
		t.Errorf("got %v", err)
	}
}

func TestThePolicyDigestCoversRefuseMissing(t *testing.T) {
	sum := func(set bool) string {
		return planFor(&wire.Request{Policy: cordon.Policy{RefuseMissing: set}}, nil).digests(nil, nil).Policy
	}
	if sum(true) == sum(false) {
		t.Error("the digests are the same")
	}
}

func TestAResultThatIgnoresRefuseMissingIsAMismatch(t *testing.T) {
	r := &run{conversation: &conversation{started: true}, policy: cordon.Policy{RefuseMissing: true}}
	err := r.checkResult(&cordon.Result{
		Status: cordon.StatusExited, Denials: []cordon.Denial{}, Changed: []string{}, Enforcement: cordon.Enforcement{Missing: []cordon.Guarantee{"denials"}},
	}, false)
	if failure, ok := errors.AsType[*cordon.Failure](err); !ok || failure.Kind != cordon.FailureMismatch || !failure.MayHaveRun {
		t.Errorf("got %v", err)
	}
}
