package textfmt

import (
	"fmt"
	"strings"
)

// Some joins the first items of a list, and counts the rest. It escapes nothing.
func Some(list []string, most int) string {
	if len(list) <= most {
		return strings.Join(list, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(list[:most], ", "), len(list)-most)
}
