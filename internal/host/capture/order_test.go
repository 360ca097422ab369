package capture

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestLinesComeBackInTheirOrder(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		o := NewOutput(cordon.Limits{MaxOutput: rapid.SampledFrom([]int64{200, 1 << 20}).Draw(t, "limit")})
		for i, stream := range rapid.SliceOfN(rapid.IntRange(0, 1), 100, 300).Draw(t, "streams") {
			fmt.Fprintf(o.Kept[stream], "<%03d>\n", i)
		}
		var result cordon.Result
		o.Fill(&result)
		var whole [2]string
		var numbered []string
		for _, piece := range Interleave([2]string{result.Stdout, result.Stderr}, result.Order, result.Truncated) {
			whole[piece.Stream] += piece.Text
			for line := range strings.Lines(piece.Text) {
				if len(line) == len("<000>\n") && strings.HasSuffix(line, ">\n") {
					numbered = append(numbered, line)
				}
			}
		}
		if whole != [2]string{result.Stdout, result.Stderr} || len(numbered) == 0 || !slices.IsSorted(numbered) {
			t.Fatalf("got %q from %+v", numbered, result)
		}
	})
}

func TestALongOrderKeepsItsEnds(t *testing.T) {
	o := NewOutput(cordon.Limits{MaxOutput: 1 << 20})
	for i := range 10 * maxTurns {
		fmt.Fprintln(o.Kept[i%2], i)
	}
	var result cordon.Result
	o.Fill(&result)
	pieces := Interleave([2]string{result.Stdout, result.Stderr}, result.Order, false)
	if len(result.Order) > maxTurns+1 || pieces[2].Text != "2\n" || pieces[len(pieces)-3].Text != "9997\n" {
		t.Errorf("%d turns, from %v to %v", len(result.Order), pieces[:3], pieces[len(pieces)-3:])
	}
}
