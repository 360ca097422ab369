package inspect

import (
	"context"
	"errors"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// mayRenew reports whether a request goes to the very place that renews a login.
func (l *link) mayRenew(b *binding, request hosts.Request) bool {
	if b.Renewal == nil || !b.hosts.Allows(l.To) {
		return false
	}
	return request.Method == "POST" && request.Path == b.Renewal.Path
}

// judgeRenewal returns the verdict on a refresh request. The login is held until ctx ends.
func (l *link) judgeRenewal(ctx context.Context, b *binding, request hosts.Request) Verdict {
	if !l.isPrivateEnough(b) {
		l.permit(ctx, never, request, cordon.RulePlainHTTP, "")
		return refusal(statusForbidden, request, "It would carry the secret %s without TLS. Use https.", b.Name)
	}
	refresh, end, err := b.Renewal.Begin(ctx)
	if err != nil {
		return refusal(statusUnavailable, request, "The login %s cannot be renewed: %v", b.Name, err)
	}
	context.AfterFunc(ctx, end)
	l.in.learn(b, refresh)
	return Verdict{Refresh: refresh, Scrub: l.in.knownAt(l.To)}
}

// store answers the proxy's message with the stand-ins of the new tokens.
func (l *link) store(m Message) {
	reply := Message{Op: OpReply, Call: m.Call}
	shown, err := l.in.store(m.Binding, m.Tokens)
	reply.Tokens = &shown
	if err != nil {
		reply.Error = err.Error()
	}
	_ = l.in.conn.Send(reply) // listen sees a failure
}

func (in *Inspector) store(index int, tokens *secrets.Tokens) (secrets.Tokens, error) {
	b := &in.bindings[index]
	if b.Renewal == nil || tokens == nil {
		return secrets.Tokens{}, errors.New("there is no such login")
	}
	if tokens.Refresh != "" {
		in.learn(b, tokens.Refresh)
	}
	return b.Renewal.Store(*tokens)
}
