package textfmt

import (
	"fmt"

	"github.com/cordon-run/cordon"
)

// Denials names the first of some denials and counts the rest.
func Denials(denials []cordon.Denial) string {
	first := denials[0]
	text := fmt.Sprintf("%s %s (%s)", first.Op, Shorten(Word(first.Target), 200), first.Rule)
	if len(denials) > 1 {
		text += fmt.Sprintf(" and %d more", len(denials)-1)
	}
	return text
}
