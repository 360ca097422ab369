package textfmt

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

func splitNumber(text string) (amount float64, unit string, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	unit = strings.TrimLeft(text, "0123456789._")
	amount, err := strconv.ParseFloat(strings.ReplaceAll(text[:len(text)-len(unit)], "_", ""), 64)
	return amount, strings.TrimSpace(unit), err == nil
}

// ParseSize reads a number of bytes. KiB and K count in 1024s, and KB in 1000s.
func ParseSize(text string) (int64, error) {
	amount, unit, ok := splitNumber(text)
	base, power := 1024.0, 0
	if unit != "" && unit != "b" {
		power = strings.IndexByte("kmgt", unit[0]) + 1
		if unit[1:] == "b" {
			base = 1000
		}
		ok = ok && power > 0 && slices.Contains([]string{"", "b", "i", "ib"}, unit[1:])
	}
	size := amount * math.Pow(base, float64(power))
	partOfAByte := power == 0 && size != math.Trunc(size)
	if !ok || size >= 1<<53 || partOfAByte {
		return 0, fmt.Errorf("%q is not a size", text)
	}
	return int64(size), nil
}

// Size writes a number of bytes exactly, in the largest unit that divides it.
func Size(size int64) string {
	unit := "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size == 0 || size%1024 != 0 {
			break
		}
		size, unit = size/1024, next
	}
	return strconv.FormatInt(size, 10) + unit
}

// ParseDuration reads what [time.ParseDuration] does, and days. It takes
// nothing negative, and no number without a unit but zero.
func ParseDuration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	if amount, unit, ok := splitNumber(text); ok && unit == "d" && amount < float64(math.MaxInt64/day) {
		return time.Duration(amount * float64(day)), nil
	}
	duration, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration", text)
	}
	return duration, nil
}
