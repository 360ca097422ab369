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
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// The most that a result can hold.
const (
	maxDenials = denials.MaxListed
	maxListed  = filetree.MaxListed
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
	asked.MaxOutput, got.MaxOutput = 0, 0 // the requester keeps the output
	unchanged := access.LimitsOr(asked, got) == got
	if unchanged && !access.HasNegativeLimit(got) && got.Grace <= access.WithDefaults(asked).Grace {
		return nil
	}
	return r.fail(cordon.FailureMismatch, "the worker answered for other limits")
}

// checkResult also puts the result in the requester's paths.
func (r *run) checkResult(result *cordon.Result, canceled bool) error {
	if result.Undo != nil && r.request.Saving.Dir == "" {
		return r.fail(cordon.FailureGarbled, "the worker's result is malformed: it has an undo that nobody asked for")
	}
	if fault := cmp.Or(r.endFault(result, canceled), listFault(result)); fault != "" {
		return r.fail(cordon.FailureGarbled, "the worker's result is malformed: %s", fault)
	}
	*result = bytejson.Rewrite(*result, r.back.Path)
	if !r.underCeiling(result.Elevation) {
		return r.fail(cordon.FailureGarbled, "the worker's result is malformed: it proposes a grant above the ceiling")
	}
	switch {
	case r.policy.RefuseMissing && len(result.Enforcement.Missing) > 0:
		return r.fail(cordon.FailureMismatch, "the worker ran the command without %s, though refuse_missing is set",
			textfmt.Join(result.Enforcement.Missing, ", "))
	case ranTooLong(result, r.limits):
		return r.fail(cordon.FailureOverLimit, "the worker let the command run for %d ms, past its time-out of %v",
			result.Usage.WallMS, r.limits.Timeout)
	case heldTooMuch(result, r.limits):
		return r.fail(cordon.FailureOverLimit, "the worker let the command hold %d bytes, past its limit of %d",
			result.Usage.MaxRSSBytes, r.limits.Memory)
	}
	result.Enforcement.Backend = name
	if r.folders != nil {
		r.narrow(result)
	}
	return nil
}

func ranTooLong(result *cordon.Result, limits cordon.Limits) bool {
	if limits.Timeout <= 0 || result.Status == cordon.StatusTimedOut {
		return false
	}
	return result.Usage.WallMS > limits.Timeout.Milliseconds()+limits.Grace.Milliseconds()+wallSlack.Milliseconds()
}

func heldTooMuch(result *cordon.Result, limits cordon.Limits) bool {
	if limits.Memory <= 0 || result.Limit == cordon.LimitMemory {
		return false
	}
	return result.Usage.MaxRSSBytes-limits.Memory > max(limits.Memory, memorySlack)
}

var workerLimits = []cordon.Limit{cordon.LimitMemory, cordon.LimitProcesses, cordon.LimitOutput, cordon.LimitSteps}

// endFault says what is wrong with how a result says that the command ended.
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
		sound = code != 0 && slices.Contains(workerLimits, result.Limit)
	default:
		return "its status is unknown"
	}
	isExitCode := code >= 0 && code <= 255
	strayLimit := result.Limit != "" && result.Status != cordon.StatusLimitExceeded
	switch u := result.Usage; {
	case !sound || !isExitCode || strayLimit:
		return "its status does not fit the rest"
	case !plainWords(result.Signal) || !plainWords(result.Enforcement.Tier) || !plainWords(result.Enforcement.Missing...):
		return "a name in it is not a plain word"
	case min(u.WallMS, u.CPUMS, u.MaxRSSBytes) < 0:
		return "its usage is negative"
	}
	return ""
}

func plainWords[T ~string](words ...T) bool {
	for _, word := range words {
		if len(word) > 64 || strings.Trim(strings.ToLower(string(word)), "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return false
		}
	}
	return true
}

// listFault says what is wrong with a result's lists and texts.
func listFault(r *cordon.Result) string {
	switch {
	case r.Denials == nil || r.Changed == nil || r.Enforcement.Missing == nil:
		return "a list is missing"
	case hasLongList(r):
		return "a list is too long"
	case min(r.DenialsOmitted, r.ChangedOmitted, r.ConnectionsOmitted) < 0:
		return "a count is negative"
	case !denialsFit(r):
		return "its denials do not fit the rest"
	case setsRequestersField(r):
		return "it has a field that is the requester's to fill in"
	case slices.ContainsFunc(r.Denials, malformedDenial):
		return "a denial makes no sense"
	case slices.ContainsFunc(r.Connections, malformedConnection):
		return "a connection makes no sense"
	case longestText(r) > maxText:
		return "a text is too long"
	}
	return ""
}

func hasLongList(r *cordon.Result) bool {
	if max(len(r.Denials), len(r.Enforcement.Missing)) > maxDenials {
		return true
	}
	if max(len(r.Changed), len(r.SetAside), len(r.Connections)) > maxListed {
		return true
	}
	grant := cmp.Or(r.Elevation, &cordon.Grant{})
	return len(grant.Read)+len(grant.Write)+len(grant.Hosts)+len(grant.Sockets) > 16*maxListed
}

func denialsFit(r *cordon.Result) bool {
	if r.Restricted != (len(r.Denials) > 0) {
		return false
	}
	return r.Elevation == nil || r.Restricted && !r.Elevation.Empty()
}

// setsRequestersField matters most for Kept, which names a directory on
// this host, and for Granted, which goes on record as a person's word.
func setsRequestersField(r *cordon.Result) bool {
	if r.Kept != "" || r.Granted != nil {
		return true
	}
	if r.ID+r.Stdout+r.Stderr+r.Checksum+string(r.Left) != "" || r.Truncated {
		return true
	}
	return len(r.Logs) > 0 || r.LogsOmitted != 0 || len(r.Conflicts)+len(r.Requests) > 0
}

func malformedDenial(d cordon.Denial) bool {
	if _, known := access.ByOp(cordon.Grant{})[d.Op]; !known && d.Op != cordon.OpSystem {
		return true
	}
	if d.Evidence != cordon.EvidenceObserved && d.Evidence != cordon.EvidenceInferred {
		return true
	}
	hasRule := d.Rule != "" && plainWords(d.Rule)
	return d.Target == "" || !hasRule || d.Count < 1
}

func malformedConnection(c cordon.Connection) bool {
	return min(int64(c.Count), c.BytesSent, c.BytesReceived) < 0
}

func longestText(r *cordon.Result) (longest int) {
	bytejson.Rewrite(r, func(text string) string {
		longest = max(longest, len(text))
		return text
	})
	return longest
}

func (r *run) underCeiling(grant *cordon.Grant) bool {
	if grant == nil {
		return true
	}
	allowed, _ := hosts.Parse(r.ceiling.Hosts...) // the policy has compiled
	for op, list := range access.ByOp(*grant) {
		fits := func(entry string) bool { return r.mayPropose(op, entry) }
		if op == cordon.OpConnect {
			fits = allowed.Admits
		}
		if slices.ContainsFunc(list, func(entry string) bool { return !fits(entry) }) {
			return false
		}
	}
	return true
}

// mayPropose reports whether the worker may ask for a path of this host.
func (r *run) mayPropose(op cordon.Op, path string) bool {
	if paths.Expand(path, "/", "/") != path || !paths.WithinAny(path, access.ByOp(r.ceiling)[op]) {
		return false
	}
	if r.folders == nil {
		return true
	}
	// One with files of its own knows only the workspace.
	return op != cordon.OpSocket && paths.Within(path, r.rules.Workspace)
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
		onlyForHome := what == cordon.GuaranteeCopyMounts && len(r.folders) == 1
		return onlyForHome || what == cordon.GuaranteeChanged || slices.Contains(remoteMissing, what)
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
	kept := cordon.Grant{
		Read:  keep(cordon.OpRead, grant.Read),
		Write: keep(cordon.OpWrite, grant.Write),
		Hosts: keep(cordon.OpConnect, grant.Hosts),
	}
	if kept.Empty() {
		return nil
	}
	return &kept
}
