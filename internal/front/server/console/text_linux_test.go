package console_test

import (
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// drawn returns the characters in an element from left to right, as far as they are among some.
func (s *site) drawn(selector, among string) string {
	s.t.Helper()
	return s.eval(js(`(() => {
		const walker = document.createTreeWalker(document.querySelector(%s), NodeFilter.SHOW_TEXT), found = [], range = new Range();
		for (let node; node = walker.nextNode(); ) for (let i = 0; i < node.length; i++) {
			range.setStart(node, i), range.setEnd(node, i + 1);
			if (%s.includes(node.data[i])) found.push([range.getBoundingClientRect().left, node.data[i]]);
		}
		return found.sort((a, b) => a[0] - b[0]).map(each => each[1]).join("");
	})()`, selector, among))
}

func TestEveryScriptReadsItsOwnWayAndMovesNothingElse(t *testing.T) {
	const a, b, c, d, sin, lam = "\u05d0", "\u05d1", "\u05d2", "\u05d3", "\u0633", "\u0644"
	s := newSite(t)
	s.signIn(s.approver)
	for command, leftToRight := range map[string]string{
		"echo '" + a + b + " " + c + d + "'": d + c + b + a,
		"echo " + sin + lam:                  lam + sin,
		// Arguments, steps of a path and commands stay in the order in which the shell reads them.
		": " + a + b + " " + c + d: b + a + d + c,
		": " + a + "/" + b:         a + b,
		": " + a + " 1;: 3 " + b:   a + "1;3" + b,
		": \u202e1;: 3\u202c":      "1;3",
		": \u2067 1;: 3 \u061c":    "1;31", // the last is in an escape
	} {
		s.visit("#/runs/" + s.run(object{"command": command}))
		s.await(has(".command"))
		equal(t, command, s.drawn(".command pre", a+b+c+d+sin+lam+"13;"), leftToRight)
	}

	const ordinary = "\u2764\ufe0f 👩\u200d💻 1\ufe0f\u20e3 🏳\ufe0f\u200d🌈"
	wide := "a" + strings.Repeat(" ", 12) + "b"
	s.visit("#/runs/" + s.run(object{"args": []string{"printf", `%s %s 9\302\240AM\343\200\200` + a + b, ordinary, wide}}))
	s.sees(".output", ordinary, wide, "9\u00a0AM")
	equal(t, "the output", s.drawn(".output", a+b), b+a)
	s.check("!" + has(".escape"))
	// A shell does not split at such a space, and a tag or a joiner between letters hides.
	s.visit("#/runs/" + s.run(object{"command": ": a\u00a0b r\u200dm 🏴\U000e0072"}))
	s.sees(".command", `a\u{a0}b r\u{200d}m 🏴\u{e0072}`)
	s.visit("#/runs")
	s.sees(".runs", ordinary)
}

func TestStoredOutputKeepsItsOrderAndMissingOutputIsSaid(t *testing.T) {
	s := newSite(t)
	// Each line waits until the page has the one before it, so that Cordon reads them in this order.
	id := s.run(object{"command": "w() { until [ -e $1 ]; do sleep .02; done; }; echo one; w one; echo two >&2; w two; echo three", "async": true})
	s.signIn(s.approver).visit("#/runs/" + id)
	for _, line := range []string{"one", "two"} {
		s.sees(".output", line)
		s.run(object{"command": "touch " + line})
	}
	s.ended(id)
	s.restart()
	s.signIn(s.approver).visit("#/runs/" + id)
	s.sees(".output", "one\ntwo\nthree")
	s.sees(".stderr", "two")

	s.visit("#/runs/" + s.run(object{"command": "false"}))
	s.sees("main", "No output.")
	tenant, err := s.server.Service.Tenant("acme")
	fixture.Must(t, err)
	killed, _, err := tenant.Trail.Accept(t.Context(), trail.Acceptance{ID: "killed", Request: trail.Request{Args: []string{"echo", "a b"}}})
	fixture.Must(t, err)
	killed.Release()
	s.visit("#/runs/killed")
	s.sees("main", "Interrupted", "was not kept")

	s.visit("#/overview")
	s.sees(`.tile[href*="failed"] strong`, "2")
	s.click(`.tile[href*="failed"]`)
	s.await(counts(".runs li", 2))
	for _, text := range []string{"KILLED", "echo+'a+b'+"} {
		s.visit("#/runs?text=" + text)
		s.await(counts(".runs li", 1))
		s.sees(".runs li", "echo 'a b'")
	}
}
