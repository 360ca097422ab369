package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestFiltersAndPagesAreInTheHash(t *testing.T) {
	s := newSite(t)
	s.signIn(s.agent).sees("main", "No runs yet")
	s.run(object{"command": "echo oldest", "workspace": "web"})
	s.run(object{"command": "echo x > .envrc"})
	s.run(object{"command": "kill -9 $$"})
	for i := range 24 {
		s.run(object{"args": []string{"true", fmt.Sprint(i)}})
	}
	only := func(text string) {
		t.Helper()
		s.await(counts(".runs li", 1))
		s.sees(".runs li", text)
	}
	s.do(chromedp.Reload())
	s.await(counts(".runs li", 25))
	s.click(`[rel="next"]`)
	s.await(counts(".runs li", 2) + `&& location.hash.includes("before=")`)

	s.choose(`[name="workspace"]`, "w")
	only("echo oldest")
	s.check(`location.hash === "#/runs?workspace=web" &&` + focused(`[name="workspace"]`))
	s.choose(`[name="status"]`, "S")
	s.sees("main", "No run matches")
	s.eval(`history.back()`)
	only("echo oldest")

	s.visit("#/runs")
	s.tabTo(`[name="text"]`)
	s.press("kill" + kb.Enter)
	only("Signaled")

	s.visit("#/runs?hours=1")
	s.click(`[name="restricted"]`)
	only(".envrc")
	s.do(chromedp.Reload())
	only("Restricted")
	s.check(has(`[name="restricted"]:checked`) + "&&" + has(`[name="hours"] [value="1"]:checked`))
	s.click(".runs a")
	s.sees(".panel", "Denials", "default/.envrc", "protected")

	s.visit("#/runs?hours=0.000000001")
	s.sees("main", "No run matches")
	s.expectInLog("status of 400", "status of 404")
	s.visit("#/runs?status=odd")
	s.sees(".failed", `No run has the status "odd"`)
	s.visit("#/runs/none")
	s.sees(".failed", "No single run")

	s.visit("#/overview")
	s.sees(".tile", "27")
	s.sees(".frequent", "default/.envrc", "1 run")
	s.check(has(`svg[role="img"][aria-label] rect.restricted`))
	equal(t, "the table's runs", s.eval(`[...document.querySelectorAll("tbody td:first-of-type")].reduce((n, td) => n + +td.textContent, 0)`), "27")
}

func TestOutputIsLiveAndARunIsCanceled(t *testing.T) {
	s := newSite(t)
	id := s.run(object{"command": "echo first; until [ -e go ]; do sleep .05; done; echo second >&2; sleep 100", "async": true})
	s.signIn(s.approver).visit("#/runs/" + id)
	s.sees(".output", "first")
	s.check("!" + has(".stderr"))
	s.run(object{"command": "touch go"})
	s.sees(".stderr", "second")
	s.click(".cancel")
	s.sees(".standing", "Canceled")
	s.check(`document.activeElement !== document.body`)
	equal(t, "the status", s.ended(id).Status, "canceled")
}

func TestHostileTextStaysText(t *testing.T) {
	const (
		markup  = `<img src=x onerror=window.ran=1>`
		hostile = markup + "\x1b[2J\u202eevil\u200b"
		shown   = markup + `\x1b[2J\u{202e}evil\u{200b}`
	)
	s := newSite(t)
	inert := func() {
		t.Helper()
		s.check(`!window.ran && !document.querySelector("main :is(img, script)") && !/[\x1b\u202e\u200b]/.test(document.body.textContent + document.title)`)
	}
	command := "T='" + hostile + `'; echo "$T<script>window.ran=1</script>"; echo "$T" | tee "$T" >&2; echo x > .envrc`
	id := s.run(object{"command": command, "preview": true})
	s.signIn(s.approver).visit("#/runs/" + id)
	for _, part := range []string{".command", ".stdout", ".stderr", ".file", ".patch", ".list .path"} {
		s.sees(part, shown)
	}
	inert()
	s.visit("#/runs")
	s.sees(".runs", shown)
	inert()

	denied := s.run(object{"command": command, "env": object{"V": hostile}})
	api[any](s, s.agent, "POST", "runs/"+denied+"/elevate", object{"async": true, "reason": hostile})
	s.visit("#/approvals")
	for _, part := range []string{".command", ".words", "blockquote", ".path"} {
		s.sees(part, shown)
	}
	inert()

	s.visit("#/runs/" + s.run(object{"command": "seq 200000; echo the end"}))
	s.sees(".output", "the end")
	s.check(`document.querySelector(".output").textContent.length <= 200000`)

	// The policy is the second line, and the log would have shown a slip.
	equal(t, "markup from a string", s.eval(js(`(() => { try { document.body.innerHTML = %s } catch (e) { return e.name } })()`, markup)), "TypeError")
	s.awaitInLog("TrustedHTML")
}

func TestAPathOutsideCannotPassForOneInside(t *testing.T) {
	s := newSite(t)
	s.signIn(s.approver)
	root := s.eval(`JSON.parse(sessionStorage["cordon.session"]).workspaces_dir`)
	equal(t, "where a run starts", s.ended(s.run(object{"command": "pwd"})).Stdout, root+"/default\n")
	for path, inside := range map[string]bool{
		root + "/default": true, root + "/default/a": true, "a/b": true,
		root + "/default2/a": false, root + "/web/a": false, root + "/default/../web/a": false, "../a": false,
		root + "x/default/a": false, "/tmp" + root + "/default/a": false, "/default/a": false, "@default/a": false,
	} {
		got := s.eval(js(`import("./assets/paths.js").then(m => m.path(%s, "default").matches(".inside:has(.workspace)"))`, path))
		equal(t, path, got, fmt.Sprint(inside))
	}
	s.visit("#/runs/" + s.run(object{"command": "touch made"}))
	s.sees(".list .path", "default/made")
	s.check(js(`!document.body.innerText.includes(%s)`, root))
	s.click("#full-paths")
	s.sees(".list .path", root+"/default/made")
}
