package server

import (
	"regexp"
	"sync"

	"github.com/cordon-run/cordon"
)

type rewording struct {
	from *regexp.Regexp
	to   string
}

// rewordings turn the commands that the runner's hints name into routes. A client
// has no command line here, and the operator's does not show a tenant's records.
var rewordings = sync.OnceValue(func() (all []rewording) {
	for _, pair := range [][2]string{
		{`cordon show (\w+)`, "GET /v1/runs/$1"},
		{`cordon (undo|apply) --since (\w+)`, `POST /v1/$1 with {"since": "$2"}`},
		{`cordon (discard|undo|apply) (\w+)`, "POST /v1/runs/$2/$1"},
		{`cordon diff --since (\w+)`, "GET /v1/diff?since=$1"},
		{`cordon diff (\w+)`, "GET /v1/runs/$1/diff"},
		{`cordon elevate (\w+) --keep`, `POST /v1/runs/$1/elevate with {"keep": true}`},
		{`cordon (runs|previews|grants|approvals)`, "GET /v1/$1"},
		{`cordon run --preview`, `"preview": true`},
		{`cordon sandbox list`, "GET /v1/sandboxes"},
		{`cordon sandbox start NAME`, "POST /v1/sandboxes"},
		{`cordon skill list`, "GET /v1/skills"},
		{`cordon skill show`, "GET /v1/skills/{name}"},
		{`cordon skill grant (\S+)`, "POST /v1/skills/$1/grant"},
		{`cordon policy[\w ]*`, "the operator's policy"},
		{`^run: (chmod .*)`, "delete the workspace, or have the operator run: $1"},
	} {
		all = append(all, rewording{regexp.MustCompile("`?" + pair[0] + "`?"), pair[1]})
	}
	return all
})

// worded leaves the command line's hints to a person, who has it.
func (c *call) worded(refusal *cordon.Refusal) *cordon.Refusal {
	if c.tenant.Person != nil {
		return refusal
	}
	return forClients(refusal)
}

// forClients returns a copy, as a run's refusal is shared by all who wait for it.
func forClients(refusal *cordon.Refusal) *cordon.Refusal {
	if refusal == nil {
		return nil
	}
	own := *refusal
	for _, r := range rewordings() {
		own.Hint = r.from.ReplaceAllString(own.Hint, r.to)
	}
	return &own
}
