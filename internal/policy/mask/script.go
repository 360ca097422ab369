package mask

import (
	"regexp"
	"strings"
	"sync"
)

// namedLiteral matches name = "text", name "text" and name("text"), with either kind of quote.
var namedLiteral = sync.OnceValue(func() *regexp.Regexp {
	const double, single = `"(?:\$\{[^}\n]*\}|[^"\\\n]|\\.)*"`, `'(?:[^'\\\n]|\\.)*'`
	return regexp.MustCompile(`(\w+)[ \t]*[=( \t][ \t]*(` + double + `|` + single + `)`)
})

// script masks the string literals that a program gives to a secret's name. It cannot follow one that is computed.
func (d *document) script() error {
	for _, match := range namedLiteral().FindAllStringSubmatchIndex(d.text, -1) {
		name, literal := span{match[2], match[3]}, span{match[4], match[5]}
		holdsCode := d.text[literal.start] == '"' && strings.Contains(d.at(literal), "${")
		if secretName(d.at(name)) && !holdsCode {
			d.secret(span{literal.start + 1, literal.end - 1})
		}
	}
	return nil
}
