package pg

import (
	"regexp"
	"strconv"
	"sync"
)

var (
	foreign    = regexp.MustCompile(`\?\d*|INDEXED BY \w+`)
	translated sync.Map
)

// Bind numbers a query's parameters and drops its index hints. Strings go as bytes, since
// PostgreSQL's text takes no NUL and no invalid UTF-8.
func (*Dialect) Bind(query string, args []any) (string, []any) {
	bound := make([]any, len(args))
	for i, arg := range args {
		if s, ok := arg.(string); ok {
			arg = append([]byte{}, s...) // nil would be NULL
		}
		bound[i] = arg
	}
	if known, ok := translated.Load(query); ok {
		return known.(string), bound
	}
	n := 0
	ours := foreign.ReplaceAllStringFunc(query, func(match string) string {
		switch {
		case match == "?":
			n++
			return "$" + strconv.Itoa(n)
		case match[0] == '?':
			return "$" + match[1:]
		}
		return ""
	})
	translated.Store(query, ours)
	return ours, bound
}
