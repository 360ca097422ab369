package worker

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// The most that a result can hold.
const (
	maxDenials = 100
	maxListed  = 1000
	maxText    = 16 << 10
)

// Time and memory are watched by sampling, so an honest run can pass them by this much.
const (
	wallSlack   = 5 * time.Second
	memorySlack = 512 << 20
)

func (r *run) compare(theirs protocol.Digests) error {
	var other string
	switch ours := r.digests; {
	case theirs.Bindings != ours.Bindings:
		r.backend.known.forget(r.hello)
		other = "other interpreters than it announced"
	case theirs.Files != ours.Files:
		other = "other files"
	case theirs.Policy != ours.Policy:
		other = "another policy"
	case theirs.Plan != ours.Plan:
		other = "another plan"
	default:
		return nil
	}
	return r.fail(cordon.FailureMismatch, "the worker answered for %s", other)
}

// checkLimits lets the worker fill in a limit, and not change one.
func (r *run) checkLimits() error {
	asked, got := r.request.Policy.Limits, r.limits
	kept := func(asked, got int64) bool { return got >= 0 && (asked == 0 || asked == got) }
	if kept(int64(asked.Timeout), int64(got.Timeout)) && kept(int64(asked.Grace), int64(got.Grace)) && got.Grace <= access.WithDefaults(asked).Grace &&
		kept(asked.Memory, got.Memory) && kept(int64(asked.MaxProcs), int64(got.MaxProcs)) && kept(asked.MaxTotalOutput, got.MaxTotalOutput) {
		return nil
	}
	return r.fail(cordon.FailureMismatch, "the worker answered for other limits")
}

// checkResult also puts the result in the requester's paths.
func (r *run) checkResult(result *cordon.Result, canceled bool) error {
	if fault := cmp.Or(r.endFault(result, canceled), listFault(result)); fault != "" {
		return r.fail(cordon.FailureGarbled, "the worker's result is malformed: %s", fault)
	}
	*result = bytejson.Rewrite(*result, r.back.Path)
	if !r.underCeiling(result.Elevation) {
		return r.fail(cordon.FailureGarbled, "the worker's result is malformed: it proposes a grant above the ceiling")
	}
	u, l := result.Usage, r.limits
	switch {
	case r.policy.RefuseMissing && len(result.Enforcement.Missing) > 0:
		return r.fail(cordon.FailureMismatch, "the worker ran the command without %s, though refuse_missing is set", textfmt.Join(result.Enforcement.Missing, ", "))
	case l.Timeout > 0 && result.Status != cordon.StatusTimedOut && u.WallMS > l.Timeout.Milliseconds()+l.Grace.Milliseconds()+wallSlack.Milliseconds():
		return r.fail(cordon.FailureOverLimit, "the worker let the command run for %d ms, past its time-out of %v", u.WallMS, l.Timeout)
	case l.Memory > 0 && result.Limit != cordon.LimitMemory && u.MaxRSSBytes-l.Memory > max(l.Memory, memorySlack):
		return r.fail(cordon.FailureOverLimit, "the worker let the command hold %d bytes, past its limit of %d", u.MaxRSSBytes, l.Memory)
	}
	result.Enforcement.Backend = name
	if r.folders != nil {
		r.narrow(result)
	}
	return nil
}

func (r *run) endFault(result *cordon.Result, canceled bool) string {
	code, sound := result.ExitCode, false
	switch result.Status {
	case cordon.StatusExited:
		sound = result.Signal == ""
	case cordon.StatusSignaled:
		sound = code > 128 && (result.Signal != "" || code > 128+31) // real-time signals have no names
	case cordon.StatusTimedOut:
		sound = code == 124 && r.limits.Timeout > 0
	case cordon.StatusCanceled:
		sound = canceled
	case cordon.StatusLimitExceeded:
		sound = code != 0 && slices.Contains([]cordon.Limit{cordon.LimitMemory, cordon.LimitProcesses, cordon.LimitOutput, cordon.LimitSteps}, result.Limit)
	default:
		return "its status is unknown"
	}
	switch u := result.Usage; {
	case !sound || code < 0 || code > 255 || result.Limit != "" && result.Status != cordon.StatusLimitExceeded:
		return "its status does not fit the rest"
	case !plainWord(result.Signal) || !plainWord(result.Enforcement.Tier) || slices.ContainsFunc(result.Enforcement.Missing, func(s cordon.Guarantee) bool { return !plainWord(s) }):
		return "a name in it is not a plain word"
	case min(u.WallMS, u.CPUMS, u.MaxRSSBytes) < 0:
		return "its usage is negative"
	}
	return ""
}

func plainWord[T ~string](text T) bool {
	return len(text) <= 64 && strings.Trim(strings.ToLower(string(text)), "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

func listFault(r *cordon.Result) string {
	longest, grant := 0, cmp.Or(r.Elevation, &cordon.Grant{})
	switch {
	case r.Denials == nil || r.Changed == nil || r.Enforcement.Missing == nil:
		return "a list is missing"
	case len(r.Denials) > maxDenials || len(r.Enforcement.Missing) > maxDenials || max(len(r.Changed), len(r.SetAside), len(r.Connections)) > maxListed,
		len(grant.Read)+len(grant.Write)+len(grant.Hosts)+len(grant.Sockets) > 16*maxListed:
		return "a list is too long"
	case min(r.DenialsOmitted, r.ChangedOmitted, r.ConnectionsOmitted) < 0:
		return "a count is negative"
	case r.Restricted != (len(r.Denials) > 0) || r.Elevation != nil && (!r.Restricted || grant.Empty()):
		return "its denials do not fit the rest"
	// Kept names a folder on this host, and Granted goes on record as a person's word.
	case r.ID+r.Stdout+r.Stderr+r.Checksum+r.Kept+string(r.Left) != "" || r.Truncated || r.Granted != nil || len(r.Logs)+len(r.Conflicts) > 0 || r.LogsOmitted != 0:
		return "it has a field that is the requester's to fill in"
	case slices.ContainsFunc(r.Denials, func(d cordon.Denial) bool {
		_, known := access.ByOp(cordon.Grant{})[d.Op]
		return !known || d.Target == "" || d.Rule == "" || !plainWord(d.Rule) || d.Count < 1 || d.Evidence != cordon.EvidenceObserved && d.Evidence != cordon.EvidenceInferred
	}):
		return "a denial makes no sense"
	case slices.ContainsFunc(r.Connections, func(c cordon.Connection) bool { return min(int64(c.Count), c.BytesSent, c.BytesReceived) < 0 }):
		return "a connection makes no sense"
	}
	bytejson.Rewrite(r, func(text string) string {
		longest = max(longest, len(text))
		return text
	})
	if longest > maxText {
		return "a text is too long"
	}
	return ""
}

func (r *run) underCeiling(grant *cordon.Grant) bool {
	if grant == nil {
		return true
	}
	limits := access.ByOp(r.ceiling)
	allowed, _ := hosts.Parse(r.ceiling.Hosts...) // the policy has compiled
	for op, list := range access.ByOp(*grant) {
		for _, entry := range list {
			fits := allowed.Admits(entry)
			if op != cordon.OpConnect {
				fits = paths.Expand(entry, "/", "/") == entry && paths.WithinAny(entry, limits[op])
				fits = fits && (r.folders == nil || op != cordon.OpSocket && paths.Within(entry, r.rules.Workspace))
			}
			if !fits {
				return false
			}
		}
	}
	return true
}

// remoteMissing is what every run on a worker with its own files lacks.
var remoteMissing = []cordon.Guarantee{cordon.GuaranteeHostCaches, cordon.GuaranteeOutsideDenials}

// narrow corrects a result for what a worker with its own files cannot know.
func (r *run) narrow(result *cordon.Result) {
	result.Elevation = keepOf(result.Elevation, r.rules.Grantable)
	// The list of changes comes from comparing the files, whatever was observed.
	e := &result.Enforcement
	e.Missing = slices.DeleteFunc(e.Missing, func(what cordon.Guarantee) bool {
		// With no copy of the requester's, the only one is the worker's home.
		return what == cordon.GuaranteeChanged || what == cordon.GuaranteeCopyMounts && len(r.folders) == 1 || slices.Contains(remoteMissing, what)
	})
	e.Missing = append(e.Missing, remoteMissing...)
}

// keepOf returns the part of a grant that passes a test, or nil.
func keepOf(grant *cordon.Grant, passes func(op cordon.Op, entry string) bool) *cordon.Grant {
	if grant == nil {
		return nil
	}
	keep := func(op cordon.Op, list []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(entry string) bool { return !passes(op, entry) })
	}
	kept := cordon.Grant{Read: keep(cordon.OpRead, grant.Read), Write: keep(cordon.OpWrite, grant.Write), Hosts: keep(cordon.OpConnect, grant.Hosts)}
	if kept.Empty() {
		return nil
	}
	return &kept
}
