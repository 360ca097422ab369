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

// Strings converts the items of a named string type.
func Strings[T ~string](items []T) []string {
	plain := make([]string, len(items))
	for i, item := range items {
		plain[i] = string(item)
	}
	return plain
}

// Join is [strings.Join] for a named string type.
func Join[T ~string](items []T, separator string) string {
	return strings.Join(Strings(items), separator)
}
