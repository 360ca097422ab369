package access

import (
	"cmp"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
)

// WithDefaults fills in the limits that are zero and have a default.
func WithDefaults(limits cordon.Limits) cordon.Limits {
	const mebibyte = 1 << 20
	limits.Memory = cmp.Or(limits.Memory, hostcheck.Memory()/4*3/mebibyte*mebibyte)
	limits.MaxProcs = cmp.Or(limits.MaxProcs, 4096)
	limits.MaxOutput = cmp.Or(limits.MaxOutput, mebibyte)
	limits.Grace = cmp.Or(limits.Grace, 2*time.Second)
	return limits
}
