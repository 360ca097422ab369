package access

import (
	"cmp"
	"strconv"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/sysinfo"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// WithDefaults fills in the limits that are zero and have a default.
func WithDefaults(limits cordon.Limits) cordon.Limits {
	const mebibyte = 1 << 20
	return LimitsOr(limits, cordon.Limits{
		Grace:     2 * time.Second,
		Memory:    sysinfo.Memory() / 4 * 3 / mebibyte * mebibyte,
		MaxProcs:  4096,
		MaxOutput: mebibyte,
	})
}

// LimitsOr takes from fallback each limit that is zero.
func LimitsOr(limits, fallback cordon.Limits) cordon.Limits {
	return combineLimits(limits, fallback, func(n, other int64) int64 { return cmp.Or(n, other) })
}

// LowerLimits returns the lower of each limit. Zero is no limit.
func LowerLimits(a, b cordon.Limits) cordon.Limits {
	return combineLimits(a, b, func(n, other int64) int64 {
		if WithinLimit(n, other) {
			return n
		}
		return other
	})
}

// CapLimits lowers each limit that is set to the one in most. A limit that is zero stays unset.
func CapLimits(limits, most cordon.Limits) cordon.Limits {
	return combineLimits(limits, most, func(n, other int64) int64 {
		if n == 0 || WithinLimit(n, other) {
			return n
		}
		return other
	})
}

// WithinLimit reports whether the limit n allows no more than most. Zero is no limit.
func WithinLimit[T ~int | ~int64](n, most T) bool {
	return most == 0 || n != 0 && n <= most
}

func combineLimits(a, b cordon.Limits, pick func(a, b int64) int64) cordon.Limits {
	return cordon.Limits{
		Timeout:        time.Duration(pick(int64(a.Timeout), int64(b.Timeout))),
		Grace:          time.Duration(pick(int64(a.Grace), int64(b.Grace))),
		Memory:         pick(a.Memory, b.Memory),
		MaxProcs:       int(pick(int64(a.MaxProcs), int64(b.MaxProcs))),
		MaxOutput:      pick(a.MaxOutput, b.MaxOutput),
		MaxTotalOutput: pick(a.MaxTotalOutput, b.MaxTotalOutput),
	}
}

// HasNegativeLimit reports whether any limit is below zero.
func HasNegativeLimit(limits cordon.Limits) bool {
	zero := cordon.Limits{}
	return combineLimits(limits, zero, func(n, _ int64) int64 { return min(n, 0) }) != zero
}

// An Excess is a limit that is higher than allowed, in the words of a config file.
type Excess struct {
	Key, Asked, Most string
}

// FirstExcess returns the first limit that [CapLimits] would lower, or nil.
func FirstExcess(asked, most cordon.Limits) *Excess {
	capped := CapLimits(asked, most)
	return cmp.Or(
		excess("limits.timeout", asked.Timeout, capped.Timeout, time.Duration.String),
		excess("limits.grace", asked.Grace, capped.Grace, time.Duration.String),
		excess("limits.memory", asked.Memory, capped.Memory, textfmt.Size),
		excess("limits.max_procs", asked.MaxProcs, capped.MaxProcs, strconv.Itoa),
		excess("limits.max_output", asked.MaxOutput, capped.MaxOutput, textfmt.Size),
		excess("limits.max_total_output", asked.MaxTotalOutput, capped.MaxTotalOutput, textfmt.Size),
	)
}

func excess[T comparable](key string, asked, capped T, format func(T) string) *Excess {
	if asked == capped {
		return nil
	}
	return &Excess{Key: key, Asked: format(asked), Most: format(capped)}
}
