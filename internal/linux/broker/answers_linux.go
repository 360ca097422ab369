package broker

import (
	"time"

	"github.com/cordon-run/cordon/internal/linux/notify"
)

// handlersTTL is how long a new signal handler can go unnoticed.
const handlersTTL = 50 * time.Millisecond

// sureAnswers is for a kernel that may drop an answer when a signal comes. A removal that the broker has made would
// then be made again and fail, and a call that was to proceed would leave no receipt.
type sureAnswers struct {
	notify.Expiry
	// offered is any harmless descriptor. No caller gets it.
	offered int
	// atRisk is by thread. Making sure wakes the caller once more, which the others are spared.
	atRisk map[int32]bool
}

// prepare comes before an answer that must not be lost. sa is nil on other kernels.
func (sa *sureAnswers) prepare(r *request) {
	if sa == nil {
		return
	}
	if sa.Expired(r.Now, handlersTTL) {
		clear(sa.atRisk)
	}
	atRisk, known := sa.atRisk[r.Thread]
	if !known {
		atRisk = r.Caller().CatchesRoutineSignals()
		sa.atRisk[r.Thread] = atRisk
	}
	if atRisk {
		r.listener.IgnoreSignals(r.ID, sa.offered)
	}
}
