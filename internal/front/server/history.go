package server

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/runner"
)

// A runRecord is as `cordon show` has it, less the policy, which is the operator's.
type runRecord struct {
	trail.Run
	Workspace string `json:"workspace" jsonschema:"Its name"`
	Sandbox   string `json:"sandbox,omitempty"`
	Elsewhere bool   `json:"elsewhere,omitempty" jsonschema:"Set by cordon console while another process has the run"`
}

func (c *call) recordOf(run trail.Run) runRecord {
	run.Error = c.worded(run.Error)
	if !c.mayReadOutput() {
		run.Stdout, run.Stderr, run.Logs = "", "", nil
	}
	r := runRecord{Run: run, Workspace: c.tenant.NameOf(run.Workspace), Elsewhere: c.tenant.Elsewhere(run)}
	if r.Policy != nil {
		r.Sandbox, r.Policy = r.Policy.Sandbox, nil
	}
	return r
}

var statuses = []cordon.Status{
	trail.StatusQueued,
	trail.StatusRunning,
	cordon.StatusExited,
	cordon.StatusSignaled,
	cordon.StatusTimedOut,
	cordon.StatusLimitExceeded,
	cordon.StatusCanceled,
	trail.StatusRefused,
	trail.StatusFailed,
	trail.StatusLost,
	trail.StatusInterrupted,
}

var workspaceParam = param{"workspace", "string", "Its name. Default: default"}

func (s *Server) addHistory() {
	handle(s, route{
		pattern: "GET /v1/runs",
		name:    "listRuns",
		role:    tokens.Agent,
		summary: "List runs, newest first, without their output",
		params: []param{
			{"limit", "integer", "Up to 500. Default: 50"},
			{"before", "string", "Go on after the run with this id"},
			{"status", "string", "Only those that have it"},
			{"workspace", "string", "Only those in it"},
			{"text", "string", "Only those whose command has it, or whose id starts with it"},
			{"failed", "boolean", "Only those that /v1/stats counts as failed"},
			{"restricted", "boolean", "Only those with a denial"},
			{"since", "string", "Only those from this RFC 3339 time on"},
		},
	}, listRuns)
	handle(s, route{
		pattern: "GET /v1/runs/{id}",
		name:    "getRun",
		role:    tokens.Agent,
		summary: "Get a run's record, with its stored output",
		params: []param{
			{"wait_seconds", "integer", "Wait up to this long for it to end"},
		},
	}, getRun)
	handle(s, route{
		pattern: "GET /v1/runs/{id}/output",
		name:    "followRun",
		role:    tokens.Agent,
		gives:   eventStream,
		summary: "Follow a run's output until it ends",
		params: []param{
			{"after", "integer", "The id of the last event seen, which Last-Event-ID can also give"},
		},
	}, followRun)
	handle(s, route{
		pattern: "GET /v1/stats",
		name:    "getStats",
		role:    tokens.Agent,
		summary: "Count runs over time, and the most frequent denials",
		params: []param{
			{"hours", "integer", "How far back, up to 2160. Default: 24"},
		},
	}, getStats)
}

// mayReadOutput holds an agent to the level of read_log_file. Output that it gets as its own run goes is not a log.
func (c *call) mayReadOutput() bool {
	level := c.server.service.Config.Levels[runner.ToolReadLog]
	return c.is(tokens.Approver) || level == "" || level == runner.LevelSafe
}

// runner holds only an agent to the tools' levels. It is not for commands, which they hold for everyone.
func (c *call) runner() *runner.Runner {
	r := c.tenant.Runner()
	if c.is(tokens.Approver) {
		r.Levels = nil
	}
	return r
}

// reading gives a read that may wait for an approver a place in the queue.
func (c *call) reading(workspace string, read func(context.Context) error) error {
	if c.mayReadOutput() {
		return read(c.ctx)
	}
	return c.tenant.Do(c.ctx, workspace, read)
}

// runFilter reads the query of listRuns.
func (c *call) runFilter() (trail.Filter, error) {
	f := trail.Filter{Status: cordon.Status(strings.ToLower(c.query("status"))), Text: c.query("text")}
	limit, err := c.number("limit", 50, 1, 500)
	if err != nil {
		return f, err
	}
	f.Limit = int(limit)
	f.Restricted, err = c.flag("restricted")
	if err != nil {
		return f, err
	}
	f.Failed, err = c.flag("failed")
	if err != nil {
		return f, err
	}
	if name := c.query("workspace"); name != "" {
		f.Workspace, err = c.tenant.WorkspaceDir(name)
		if err != nil {
			return f, err
		}
	}
	if id := c.query("before"); id != "" {
		last, err := c.tenant.Recorded(c.ctx, id)
		if err != nil {
			return f, err
		}
		f.Before = last.ID
	}
	if since := c.query("since"); since != "" {
		f.Since, err = time.Parse(time.RFC3339, since)
		if err != nil {
			return f, cordon.GateArguments.Refuse("write it as 2030-01-31T09:00:00Z", "since cannot be %.40q", since)
		}
	}
	if f.Status != "" && !slices.Contains(statuses, f.Status) {
		return f, cordon.GateArguments.Refuse(fmt.Sprint("use one of ", statuses), "no run has the status %.40q", f.Status)
	}
	return f, nil
}

func listRuns(c *call, _ none) ([]runRecord, error) {
	f, err := c.runFilter()
	if err != nil {
		return nil, err
	}
	runs, err := c.tenant.Trail.Search(c.ctx, f)
	records := make([]runRecord, len(runs))
	for i, run := range runs {
		records[i] = c.recordOf(run)
		records[i].Logs = nil
	}
	return records, err
}

func getRun(c *call, _ none) (runRecord, error) {
	wait, err := c.number("wait_seconds", 0, 0, 3600)
	if err != nil {
		return runRecord{}, err
	}
	if wait > 0 {
		ctx, cancel := context.WithTimeout(c.ctx, time.Duration(wait)*time.Second)
		defer cancel()
		_, _ = c.tenant.Await(ctx, c.r.PathValue("id")) // the record says how far it got
	}
	run, err := c.tenant.Recorded(c.ctx, c.r.PathValue("id"))
	return c.recordOf(run), err
}

func followRun(c *call, _ none) (sent, error) {
	resumed, _ := strconv.ParseInt(c.r.Header.Get("Last-Event-ID"), 10, 64)
	after, err := c.number("after", max(resumed, 0), 0, math.MaxInt64)
	if err != nil {
		return sent{}, err
	}
	if !c.mayReadOutput() {
		return sent{}, cordon.GateEnabled.Refuse("an approver can read the output", "the level of read_log_file is not safe")
	}
	run, err := c.tenant.Recorded(c.ctx, c.r.PathValue("id"))
	if err == nil {
		c.follow(run, after)
	}
	return sent{}, err
}

func getStats(c *call, _ none) (trail.Stats, error) {
	hours, err := c.number("hours", 24, 1, 90*24)
	if err != nil {
		return trail.Stats{}, err
	}
	span, step := time.Duration(hours)*time.Hour, 24*time.Hour
	for _, finer := range []time.Duration{6 * time.Hour, time.Hour, 10 * time.Minute, 2 * time.Minute} {
		if span/finer <= 48 {
			step = finer
		}
	}
	stats, err := c.tenant.Trail.Stats(c.ctx, time.Now().Add(-span), step)
	// A whole number of steps leaves a last bucket that has only just begun.
	if whole := int(span / step); span%step == 0 && len(stats.Buckets) > whole {
		last, extra := &stats.Buckets[whole-1], stats.Buckets[whole]
		last.Runs += extra.Runs
		last.Failed += extra.Failed
		last.Restricted += extra.Restricted
		stats.Buckets = stats.Buckets[:whole]
	}
	return stats, err
}
