package rpc

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
)

func (c *call) approver() (approver runner.Approver, err error) {
	switch c.Options.Approvals {
	case "", api.ByQueue: // with no approver, a request waits in the store
	case api.ByCaller:
		approver = runner.ApproverFunc(c.approve)
	case api.ByNobody:
		approver = runner.ApproverFunc(func(context.Context, runner.Request) (runner.Answer, error) {
			return runner.Answer{}, cordon.GateApproval.Refuse("do without it, or tell the user",
				"this program has no way to ask a person")
		})
	default:
		err = cordon.GateArguments.Refuse("give queue, caller or refuse", "approvals cannot be %.40q", c.Options.Approvals)
	}
	return approver, err
}

func (c *call) approve(ctx context.Context, request runner.Request) (runner.Answer, error) {
	answer, err := c.ask(ctx, api.Approval{ID: request.ID, Text: c.server.Describe(request), Request: &request})
	if err != nil {
		return runner.Answer{}, err
	}
	until, err := answer.For.FromNow("for_seconds")
	return runner.Answer{Approved: answer.Approved, Exact: answer.Exact, Until: until, By: c.server.Person}, err
}

func (c *call) ask(ctx context.Context, approval api.Approval) (api.Answer, error) {
	answers := make(chan api.Answer, 1)
	c.update(func() { c.asked[approval.ID] = answers })
	defer c.update(func() { delete(c.asked, approval.ID) })
	c.send("approval", approval)
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		c.send("withdrawn", api.Withdrawn{ID: approval.ID, Reason: context.Cause(ctx).Error()})
		return api.Answer{}, ctx.Err()
	}
}

// answer goes by the approval's ID, so that a late yes cannot count for the next question.
func (c *call) answer(in api.Answer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case c.asked[in.ID] <- in:
	default: // it was answered or withdrawn
	}
	return nil
}
