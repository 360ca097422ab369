package cordon_test

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cordon-run/cordon"
)

func ExampleDefaultPolicy() {
	policy := cordon.DefaultPolicy(".")
	policy.Network.Hosts = []string{"@npm"}
	policy.Files.Hide = append(policy.Files.Hide, "~/Documents")
	fmt.Println(policy.Mode, policy.Files.ReadScope)
	// Output: workspace-write all
}

func ExampleGrant_Plus() {
	grant := cordon.Grant{Write: []string{"/srv/out"}}.Plus(cordon.Grant{Write: []string{"/srv/logs", "/srv/out"}})
	fmt.Println(grant.Write)
	// Output: [/srv/logs /srv/out]
}

func ExampleRefusal() {
	var err error = cordon.GatePolicy.Refuse("use another backend", "this backend has no %s", "network")
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		fmt.Println(refusal.Gate, "-", refusal)
	}
	// Output: policy - this backend has no network (use another backend)
}

// logged is a backend that prints how each command ends.
type logged struct{ inner cordon.Backend }

func (l logged) Unwrap() cordon.Backend { return l.inner }

func (l logged) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	prepared, err := l.inner.Prepare(ctx, cmd, policy)
	if err != nil {
		return nil, err
	}
	return cordon.WrapRun(prepared, func(ctx context.Context, run cordon.RunFunc) (*cordon.Result, error) {
		result, err := run(ctx)
		if result != nil {
			fmt.Println(cmd.Args, result.Status)
		}
		return result, err
	}), nil
}

// pretend stands in for a backend such as worker.New's. It runs nothing.
type pretend struct{}

func (p pretend) Prepare(context.Context, cordon.Command, cordon.Policy) (cordon.Prepared, error) {
	return p, nil
}

func (pretend) Run(context.Context) (*cordon.Result, error) {
	return &cordon.Result{Status: cordon.StatusExited}, nil
}

func (pretend) Close() error { return nil }

func ExampleWrapper() {
	ctx := context.Background()
	var backend cordon.Backend = logged{pretend{}}

	// A runner does this.
	prepared, _ := backend.Prepare(ctx, cordon.Command{Args: []string{"make"}}, cordon.DefaultPolicy("."))
	defer prepared.Close()
	_, _ = prepared.Run(ctx)

	_, closes := cordon.As[io.Closer](backend)
	_, lasting := cordon.As[cordon.Lasting](backend)
	fmt.Println(closes, lasting)
	// Output:
	// [make] exited
	// true false
}
