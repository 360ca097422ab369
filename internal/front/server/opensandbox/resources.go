package opensandbox

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strconv"
)

func (b *box) narrowResources(limits map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		switch amount := quantity(limits[name]); {
		case name != "memory" && name != "cpu":
			return unsupported("the resource %.80q", name)
		case amount <= 0 || name == "memory" && amount < 1:
			return invalid("%.80q is not an amount of %s", limits[name], name)
		case name == "memory":
			bytes := int64(min(amount, math.MaxInt64/2))
			b.policy.Limits.Memory = min(bytes, cmp.Or(b.policy.Limits.Memory, bytes))
		case amount >= float64(runtime.NumCPU()): // the host holds that one
		case amount == 1: // the SDKs ask for this by themselves, so to refuse it would refuse every program
			b.remarks = append(b.remarks, "the cpu limit is not enforced")
		default:
			return unsupported(`a cpu limit; leave it out, or at the SDKs' default of "1", which is not enforced`)
		}
	}
	return nil
}

var quantityForm = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)([A-Za-z]*)$`)

// quantity reads an amount as Kubernetes writes it. It returns zero for anything else.
func quantity(text string) float64 {
	parts := quantityForm.FindStringSubmatch(text)
	if parts == nil {
		return 0
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // at worst it is infinite
	unit := map[string]float64{
		"":   1,
		"m":  1e-3,
		"k":  1e3,
		"K":  1e3,
		"M":  1e6,
		"G":  1e9,
		"T":  1e12,
		"Ki": 1 << 10,
		"Mi": 1 << 20,
		"Gi": 1 << 30,
		"Ti": 1 << 40,
	}[parts[2]]
	return min(number, math.MaxInt64) * unit
}
