package homescan

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/cordon-run/cordon/internal/policy/mask"
)

//go:embed places.txt
var placesFile string

// A heading of places.txt is one of these, or else a [mask.Format].
const (
	unlisted = ""
	shared   = "shared"
	secret   = "secret"
	harmless = "harmless"
	code     = "code"
)

// A place is a name in places.txt, or one on the way to such a name.
type place struct {
	heading  string
	children map[string]*place
	patterns []pattern
	// holdsNeeded is set if something below it must stay readable.
	holdsNeeded bool
	// isLeaf is set for the one place that stands for all of a heading's names with nothing below them.
	isLeaf bool
}

// A pattern is a name with a * at one end.
type pattern struct {
	prefix, suffix string
	place          *place
}

func (p *place) format() (mask.Format, bool) {
	switch p.heading {
	case unlisted, shared, secret, harmless, code:
		return "", false
	default:
		return mask.Format(p.heading), true
	}
}

var (
	// unknown stands for every name that is not listed.
	unknown = &place{}
	envFile = &place{heading: secret}
)

// child returns what is known of a name in the place.
func (p *place) child(name string) *place {
	if child := p.children[name]; child != nil {
		return child
	}
	for _, pattern := range p.patterns {
		if strings.HasPrefix(name, pattern.prefix) && strings.HasSuffix(name, pattern.suffix) {
			return pattern.place
		}
	}
	return unknown
}

// add returns the place of a name, which it makes if need be.
func (p *place) add(name string) *place {
	child := p.children[name]
	if child == nil {
		child = &place{}
		p.set(name, child)
	} else if child.isLeaf {
		child = &place{heading: child.heading}
		p.children[name] = child
	}
	return child
}

func (p *place) set(name string, child *place) {
	prefix, suffix, wild := strings.Cut(name, "*")
	if wild {
		p.patterns = append(p.patterns, pattern{prefix, suffix, child})
		return
	}
	if p.children == nil {
		p.children = map[string]*place{}
	}
	p.children[name] = child
}

// A catalog is places.txt.
type catalog struct {
	home *place
	// anywhere has the names that mean the same in every directory.
	anywhere *place
}

var places = sync.OnceValue(func() catalog {
	c := catalog{home: &place{heading: shared, children: make(map[string]*place, 400)}, anywhere: &place{}}
	var leaf *place
	for line := range strings.SplitSeq(placesFile, "\n") {
		line = strings.TrimSuffix(line, "\r")
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			leaf = &place{heading: strings.Trim(line, "[]"), isLeaf: true}
		case leaf.heading == code || leaf.heading == secret && line[0] == '*':
			c.anywhere.set(line, leaf)
		default:
			c.home.insert(line, leaf)
		}
	}
	return c
})

func (p *place) insert(path string, leaf *place) {
	p.holdsNeeded = p.holdsNeeded || leaf.heading != secret
	name, rest, deeper := strings.Cut(path, "/")
	switch {
	case deeper:
		p.add(name).insert(rest, leaf)
	case p.children[name] != nil:
		p.add(name).heading = leaf.heading
	default:
		p.set(name, leaf)
	}
}

// lookup returns what is known of a path below the home directory.
func (c catalog) lookup(path string) *place {
	at := c.home
	for name := range strings.SplitSeq(path, "/") {
		at = at.child(name)
	}
	return at
}
