// Package activity gathers a run's denials, connections and HTTP requests while it goes on, in bounded memory.
package activity

import (
	"cmp"
	"container/list"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// Window is how many different entries of one class a [Tally] keeps.
const Window = 1000

// A class has a window of its own, so that a flood of one cannot push out another. The weightiest come first.
type class int

const (
	guardedDenial class = iota
	changingRequest
	otherDenial
	connection
	readingRequest
	classes
)

// A Tally merges the entries that went the same way. It keeps those that were seen last, and counts
// the rest as omitted. The zero value is empty. It is not safe for concurrent use.
type Tally struct {
	// windows have each class's entries, the one seen last at the back.
	windows [classes]list.List
	byKey   map[key]*list.Element
	omitted cordon.Activity
	added   int
}

type key struct {
	class class
	text  [4]string
	// These tell requests apart.
	status  int
	refused bool
}

// An entry has one of denial, connection and request.
type entry struct {
	key        key
	order      int
	denial     *cordon.Denial
	connection *cordon.Connection
	request    *cordon.Request
}

func denialKey(d cordon.Denial) key {
	k := key{class: otherDenial, text: [4]string{string(d.Op), d.Target}}
	if d.Rule == cordon.RuleHidden || d.Rule == cordon.RuleProtected || d.Rule == cordon.RuleSealed {
		k.class = guardedDenial
	}
	return k
}

func connectionKey(c cordon.Connection) key {
	return key{class: connection, text: [4]string{c.Host, c.Address, c.Error}}
}

func requestKey(r cordon.Request) key {
	text := [4]string{r.Method, r.Host, r.Path, strings.Join(r.Secrets, " ")}
	k := key{class: changingRequest, text: text, status: r.Status, refused: r.Refused}
	if r.Method == "GET" || r.Method == "HEAD" {
		k.class = readingRequest
	}
	return k
}

// Add merges a batch into the tally.
func (t *Tally) Add(a cordon.Activity) {
	for _, d := range a.Denials {
		if e := t.touch(denialKey(d)); e.denial == nil {
			e.denial = &d
		} else {
			e.denial.Count += d.Count
			denials.NoteProgram(e.denial, d)
		}
	}
	for _, c := range a.Connections {
		if e := t.touch(connectionKey(c)); e.connection == nil {
			e.connection = &c
		} else {
			e.connection.Count += c.Count
			e.connection.BytesSent += c.BytesSent
			e.connection.BytesReceived += c.BytesReceived
		}
	}
	for _, r := range a.Requests {
		if e := t.touch(requestKey(r)); e.request == nil {
			e.request = &r
		} else {
			e.request.Count += r.Count
		}
	}
	t.omitted.DenialsOmitted += a.DenialsOmitted
	t.omitted.ConnectionsOmitted += a.ConnectionsOmitted
	t.omitted.RequestsOmitted += a.RequestsOmitted
}

// touch returns the entry for a key, and makes it the one seen last.
func (t *Tally) touch(k key) *entry {
	window := &t.windows[k.class]
	if element := t.byKey[k]; element != nil {
		window.MoveToBack(element)
		return element.Value.(*entry)
	}
	if window.Len() == Window {
		t.omit(t.remove(window.Front()))
	}
	if t.byKey == nil {
		t.byKey = map[key]*list.Element{}
	}
	t.added++
	e := &entry{key: k, order: t.added}
	t.byKey[k] = window.PushBack(e)
	return e
}

func (t *Tally) remove(element *list.Element) *entry {
	e := element.Value.(*entry)
	t.windows[e.key.class].Remove(element)
	delete(t.byKey, e.key)
	return e
}

func (t *Tally) forget(k key) {
	if element := t.byKey[k]; element != nil {
		t.remove(element)
	}
}

func (t *Tally) omit(e *entry) {
	switch {
	case e.denial != nil:
		t.omitted.DenialsOmitted += e.denial.Count
	case e.connection != nil:
		t.omitted.ConnectionsOmitted += e.connection.Count
	default:
		t.omitted.RequestsOmitted += e.request.Count
	}
}

// Forget drops the entries that a result has too.
func (t *Tally) Forget(result *cordon.Result) {
	for _, d := range result.Denials {
		t.forget(denialKey(d))
	}
	for _, c := range result.Connections {
		t.forget(connectionKey(c))
	}
	for _, r := range result.Requests {
		t.forget(requestKey(r))
	}
}

// Empty reports whether there is nothing to take.
func (t *Tally) Empty() bool { return len(t.byKey) == 0 && t.omitted.Empty() }

// TakeAll empties the tally. The entries are in the order in which they first came.
func (t *Tally) TakeAll() cordon.Activity { return t.Take(math.MaxInt) }

// Take is [Tally.TakeAll] for about this many bytes of JSON, and at most one entry more.
// The classes take turns, and each gives its latest first. The rest stay.
func (t *Tally) Take(bytes int) cordon.Activity {
	var taken []*entry
	for c := class(0); len(t.byKey) > 0 && bytes > 0; c = (c + 1) % classes {
		latest := t.windows[c].Back()
		if latest == nil {
			continue
		}
		e := t.remove(latest)
		taken = append(taken, e)
		if bytes < math.MaxInt {
			bytes -= e.size()
		}
	}
	slices.SortFunc(taken, func(a, b *entry) int { return cmp.Compare(a.order, b.order) })
	batch := t.omitted
	t.omitted = cordon.Activity{}
	for _, e := range taken {
		switch {
		case e.denial != nil:
			batch.Denials = append(batch.Denials, *e.denial)
		case e.connection != nil:
			batch.Connections = append(batch.Connections, *e.connection)
		default:
			batch.Requests = append(batch.Requests, *e.request)
		}
	}
	return batch
}

func (e *entry) size() int {
	text, _ := json.Marshal([]any{e.denial, e.connection, e.request}) // they have only strings and numbers
	return len(text)
}
