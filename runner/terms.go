package runner

import (
	"errors"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// terms say what a job runs, and so which steps it has. An offer stores them, for an elevation to run again.
type terms struct {
	Format int      `json:"format"`
	Args   []string `json:"args"`
	Dir    string   `json:"dir"`
	// Env is the whole environment, and Added what the caller put in it.
	Env   []string `json:"env"`
	Added []string `json:"added"`
	// Exports are set by the command's shell.
	Exports []string `json:"exports,omitempty"`
	// Policy has nothing that an approval added.
	Policy  cordon.Policy `json:"policy"`
	Scratch bool          `json:"scratch"`
	Keep    bool          `json:"keep"`
	Preview bool          `json:"preview,omitempty"`
	Script  *scriptTerms  `json:"script,omitempty"`
	// Granted is what approvals added for this command, and Wanted what is proposed now.
	Granted cordon.Grant `json:"granted"`
	Wanted  cordon.Grant `json:"wanted"`
	// Before is the last attempt, without its output and with the changes of all.
	Before cordon.Result `json:"before"`
}

const termsFormat = 1

func (t *terms) tool() Tool {
	if t.Script != nil {
		return ToolRunScript
	}
	return ToolRunCommand
}

// offer returns nil for a result that proposes nothing.
func (j *job) offer(result *cordon.Result, expiry time.Duration) (*trail.Offer, error) {
	if result.Elevation == nil {
		return nil, nil
	}
	next := j.terms
	next.Format, next.Wanted = termsFormat, *result.Elevation
	next.Before = *result
	next.Before.Stdout, next.Before.Stderr, next.Before.Elevation, next.Before.Logs = "", "", nil, nil
	next.Before.ChangedOmitted += j.Before.ChangedOmitted
	changedAgain := func(path string) bool { return slices.Contains(result.Changed, path) }
	next.Before.Changed = slices.Concat(result.Changed, slices.DeleteFunc(slices.Clone(j.Before.Changed), changedAgain))
	j.editOffer(&next)
	payload, err := bytejson.Marshal(next)
	if err != nil {
		return nil, err
	}
	return &trail.Offer{Payload: payload, Expires: time.Now().Add(expiry)}, nil
}

func decodeTerms(payload []byte) (t terms, err error) {
	if bytejson.Unmarshal(payload, &t) != nil || t.Format != termsFormat {
		return t, errors.New("the offer was made by a newer Cordon")
	}
	return t, nil
}
