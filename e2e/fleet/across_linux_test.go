package fleet

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/fleettest"
)

func (r *rig) files(t *testing.T) {
	expect(t, r.a, "PUT /v1/files/in/a.txt", "from a", http.StatusOK)
	run(t, r.b, body{"command": "cat in/a.txt; tr a-z A-Z <in/a.txt >out.txt"}).must(t, "from a")
	if got := fleettest.Call[string](t, r.a, "GET /v1/files/out.txt", nil); got != "FROM A" {
		t.Errorf("out.txt has %q", got)
	}
}

func (r *rig) followAndCancel(t *testing.T) {
	id := accept(t, r.a, "echo early; "+r.witness.held("followed"))
	response, err := r.b.Open(t.Context(), "GET /v1/runs/"+id+"/output", nil)
	fixture.Must(t, err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	readUpTo := func(text string) {
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("the events ended without %s: %v", text, lines.Err())
	}
	readUpTo(`"early\n"`)
	r.witness.awaitCall(t, "followed")
	if got := fleettest.Call[record](t, r.b, "POST /v1/runs/"+id+"/cancel", nil); got.Status != cordon.StatusCanceled {
		t.Errorf("cancelled: %s", fixture.JSON(got))
	}
	readUpTo(`"status":"canceled"`)
	r.witness.awaitHangUp(t, "followed")
}

func (r *rig) elevation(t *testing.T) {
	agent := client{Server: r.a.Server, Token: r.Token("acme", "agent")}
	approve := func() {
		var waiting []struct{ ID string }
		fixture.Await(t, "the request to show at the other server", func() bool {
			waiting = fleettest.Call[[]struct{ ID string }](t, r.b, "GET /v1/approvals", nil)
			return len(waiting) > 0
		})
		route := "POST /v1/approvals/" + waiting[0].ID + "/approve"
		expect(t, agent, route, body{}, http.StatusForbidden)
		expect(t, r.b, route, body{}, http.StatusOK)
	}
	// The first run is at b, so a also has to open an offer that b has sealed.
	denied := run(t, r.b, body{"command": "echo one >.envrc && cat .envrc", "workspace": "elevated"})
	if denied.Elevation == nil {
		t.Fatalf("nothing to ask for: %s", fixture.JSON(denied))
	}
	again := fleettest.Call[record](t, agent, "POST /v1/runs/"+denied.ID+"/elevate", body{"reason": "to set up", "async": true})
	approve()
	final(t, r.b, again.ID).must(t, "one\n")

	request := body{"command": "echo two >.envrc && cat .envrc", "workspace": "elevated", "ask": true}
	asked := make(chan fleettest.Answer, 1)
	go func() { asked <- agent.Keyed("asks").Send(t.Context(), "POST /v1/runs", request) }()
	approve()
	decode(t, <-asked).must(t, "two\n")
	run(t, r.b.Keyed("asks"), request).must(t, "two\n")
}

func decode(t *testing.T, answer fleettest.Answer) (r record) {
	t.Helper()
	if err := json.Unmarshal(answer.Body, &r); err != nil || answer.Status != http.StatusOK {
		t.Errorf("%v: %v", answer, err)
	}
	return r
}

func (r *rig) oneKey(t *testing.T) {
	for round := range 5 {
		name := fmt.Sprint("twin-", round)
		var answers [6]fleettest.Answer
		var sending sync.WaitGroup
		for i := range answers {
			sending.Go(func() {
				answers[i] = []client{r.a, r.b}[i%2].Keyed(name).Send(t.Context(), "POST /v1/runs", body{"command": r.witness.command(name)})
			})
		}
		sending.Wait()
		ids := map[string]bool{}
		for _, answer := range answers {
			got := decode(t, answer)
			got.must(t, name)
			ids[got.ID] = true
		}
		if calls := len(r.witness.seen()[name]); calls != 1 || len(ids) != 1 {
			t.Errorf("%s ran %d times, as %v", name, calls, ids)
		}
	}
}

func (r *rig) preview(t *testing.T) {
	const file = "GET /v1/files/new.txt?workspace=previewed"
	made := run(t, r.a, body{"command": "echo new >new.txt", "workspace": "previewed", "preview": true})
	made.must(t, "")
	expect(t, r.b, file, nil, http.StatusNotFound)
	if diff := fleettest.Call[string](t, r.b, "GET /v1/runs/"+made.ID+"/diff", nil); !strings.Contains(diff, "+new") {
		t.Errorf("the diff is %s", diff)
	}
	expect(t, r.b, "POST /v1/runs/"+made.ID+"/apply", nil, http.StatusOK)
	expect(t, r.a, "POST /v1/runs/"+made.ID+"/apply", nil, http.StatusConflict)
	run(t, r.a, body{"command": "cat new.txt", "workspace": "previewed"}).must(t, "new\n")
	expect(t, r.a, "POST /v1/runs/"+made.ID+"/undo", nil, http.StatusOK)
	expect(t, r.b, file, nil, http.StatusNotFound)
}

func (r *rig) skill(t *testing.T) {
	expect(t, r.a, "PUT /v1/skills/greet", body{"files": []body{
		{"path": "SKILL.md", "text": "---\nname: greet\ndescription: Greets.\n---\nRun it."}, {"path": "scripts/hello.sh", "text": `echo "hello $1"`},
	}}, http.StatusOK)
	script := body{"script": "hello.sh", "args": []string{"fleet"}}
	expect(t, r.b, "POST /v1/skills/greet/runs", script, http.StatusForbidden)
	reviewed := fleettest.Call[body](t, r.b, "GET /v1/skills/greet/grant", nil)
	expect(t, r.a, "POST /v1/skills/greet/grant", body{"digest": reviewed["digest"]}, http.StatusCreated)
	fleettest.Call[record](t, r.b, "POST /v1/skills/greet/runs", script).must(t, "hello fleet\n")
}

func (r *rig) tenants(t *testing.T) {
	other := client{Server: r.b.Server, Token: r.Token("other", "admin")}
	expect(t, r.a, "PUT /v1/files/private.txt", "acme's", http.StatusOK)
	id := accept(t, r.a.Keyed("shared"), r.witness.held("private"))
	r.witness.awaitCall(t, "private")
	for _, route := range []string{"GET /v1/files/private.txt", "GET /v1/runs/" + id, "GET /v1/runs/" + id + "/output", "POST /v1/runs/" + id + "/cancel", "GET /v1/skills/greet"} {
		expect(t, other, route, nil, http.StatusNotFound)
	}
	// Enough runs to come by every worker, also the one that has the other's copy now.
	for range 2 * workers {
		run(t, other, body{"command": `ls -A; find ../../.. /tmp -name private.txt 2>/dev/null; env | grep -e CORDON_NATS -e CORDON_DATABASE; true`}).must(t, "")
	}
	run(t, other.Keyed("shared"), body{"command": "echo own"}).must(t, "own\n")
	r.witness.release("private")
	final(t, r.b, id).must(t, "private")
	for _, event := range other.Audit(t) {
		if event.Run == id {
			t.Errorf("the other tenant's chain has %+v", event)
		}
	}
}
