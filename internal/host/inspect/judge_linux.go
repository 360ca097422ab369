package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

const (
	statusBadRequest  = 400
	statusForbidden   = 403
	statusUnavailable = 503
)

// judge returns the verdict on a request, and the names of the secrets that it is to carry.
func (l *link) judge(ctx context.Context, q Question) (verdict Verdict, used []string) {
	request := hosts.Request{Method: q.Method, To: l.To, Path: q.Path}
	if fault := l.ambiguity(ctx, request, q); fault != "" {
		return refusal(statusBadRequest, request, "It %s, so no approval can allow it.", fault), nil
	}
	allowed := func(rules *access.Rules) bool { return rules.AllowsRequest(request) }
	if !l.permit(ctx, allowed, request, cordon.RuleRequest, request.String()) {
		const text = "No request rule of the policy allows it, and the server has not seen it.\n" +
			"A person can approve it for this run, or add it to requests under [network]."
		return refusal(statusForbidden, request, text), nil
	}
	if q.Renews != nil && l.mayRenew(&l.in.bindings[*q.Renews], request) {
		b := &l.in.bindings[*q.Renews]
		return l.judgeRenewal(ctx, b, request), []string{b.Name}
	}
	for _, index := range q.StandIns {
		b := &l.in.bindings[index]
		if b.Renewal != nil {
			continue // no header gets a refresh token
		}
		if !b.hosts.Allows(l.To) || slices.ContainsFunc(verdict.Put, func(s Swap) bool { return s.StandIn == b.StandIn }) {
			continue
		}
		if !l.isPrivateEnough(b) {
			l.permit(ctx, never, request, cordon.RulePlainHTTP, "")
			return refusal(statusForbidden, request, "It would carry the secret %s without TLS. Use https.", b.Name), nil
		}
		value, err := l.valueOf(ctx, b, request, q)
		if err != nil {
			return refusal(statusForbidden, request, "It needs the secret %s: %v", b.Name, err), nil
		}
		for _, standIn := range b.standIns() {
			verdict.Put = append(verdict.Put, Swap{StandIn: standIn, Value: value, Query: b.Query})
		}
		used = append(used, b.Name)
	}
	verdict.Scrub = l.in.knownAt(l.To)
	return verdict, slices.Compact(used)
}

func never(*access.Rules) bool { return false }

// ambiguity denies a request that is not plainly one request, and says why.
func (l *link) ambiguity(ctx context.Context, request hosts.Request, q Question) string {
	if err := request.Check(); err != nil {
		q.Fault = err.Error()
	}
	if q.Fault != "" {
		l.permit(ctx, never, request, cordon.RuleAmbiguous, "")
		return q.Fault
	}
	// With no rule to get around, an override is the server's business.
	unlimited := func(rules *access.Rules) bool { return !rules.LimitsRequests(l.To) }
	if q.Override != "" && !l.permit(ctx, unlimited, request, cordon.RuleAmbiguous, "") {
		return "asks for another method, host or path with " + q.Override
	}
	return ""
}

// isPrivateEnough reports whether a value would be out of the network's sight on this connection.
func (l *link) isPrivateEnough(b *binding) bool {
	return l.tls || b.PlainHTTP || l.To.Addr.IsLoopback()
}

// permit asks the Judge. needed is the rule that would lift the denial, or "".
func (l *link) permit(
	ctx context.Context, allowed func(*access.Rules) bool, request hosts.Request, rule cordon.Rule, needed string,
) bool {
	denial := cordon.Denial{Op: cordon.OpRequest, Target: request.String(), Rule: rule, Program: l.Program}
	if needed == "" {
		denial.Target = textfmt.Shorten(denial.Target, maxRecordedPath)
		return l.in.Judge.Permit(ctx, allowed, denial)
	}
	return l.in.Judge.Permit(ctx, allowed, denial, access.Need{Op: cordon.OpRequest, Path: needed})
}

func refusal(status int, request hosts.Request, format string, args ...any) Verdict {
	what := textfmt.Line(textfmt.Shorten(request.String(), maxRecordedPath))
	return Verdict{Status: status, Text: "Cordon blocked the request " + what + "\n" + fmt.Sprintf(format, args...) + "\n"}
}

func (l *link) valueOf(ctx context.Context, b *binding, request hosts.Request, q Question) (string, error) {
	if b.Fetch == nil {
		return b.Value, nil
	}
	use := secrets.Use{Request: request, Authority: q.Authority, Service: q.Service}
	use.Require = func(rule string) bool {
		named := func(rules *access.Rules) bool { return rules.NamesRequests(rule) }
		return l.permit(ctx, named, request, cordon.RuleRequest, rule)
	}
	value, err := b.Fetch(ctx, use)
	if err == nil {
		l.in.learn(b, value)
	}
	return value, err
}

func (in *Inspector) learn(b *binding, value string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !slices.Contains(b.known, value) {
		b.known = append(b.known, value)
	}
}

func (b *binding) standIns() []string {
	if b.Forms == nil {
		return []string{b.StandIn}
	}
	return b.Forms()
}

// knownAt returns all values that a host may have been sent. It can echo one in its answer to any request.
func (in *Inspector) knownAt(to hosts.Target) (swaps []Swap) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := range in.bindings {
		b := &in.bindings[i]
		if !b.hosts.Allows(to) {
			continue
		}
		for _, value := range b.known {
			swaps = append(swaps, Swap{StandIn: b.StandIn, Value: value})
		}
	}
	return swaps
}
