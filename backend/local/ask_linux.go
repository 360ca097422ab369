package local

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/boundary"
)

// pauseWhileAsking stops the timeout and lends the terminal around each question, for as long as asking lasts.
func (r *run) pauseWhileAsking(asking context.Context, t *timeout, ask boundary.Asker) boundary.Asker {
	if ask == nil {
		return nil
	}
	return func(wanted context.Context, question cordon.Question) cordon.Grant {
		ctx, cancel := context.WithCancel(asking)
		defer cancel()
		defer context.AfterFunc(wanted, cancel)()
		defer t.pause()()
		defer r.streams.Lend()()
		grant := ask(ctx, question)
		if asking.Err() != nil {
			return cordon.Grant{}
		}
		return grant
	}
}
