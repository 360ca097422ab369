package runner_test

import (
	"context"
	"fmt"
	"os"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

// This runner reads no config. Package setup makes one that does.
func ExampleRunner_Run() {
	state := store.DefaultDir()
	r := &runner.Runner{Backend: local.New(state), Store: store.New(state, store.Options{})}
	defer r.Store.Close()

	result, err := r.Run(context.Background(), cordon.Shell("echo hello; exit 3"), cordon.DefaultPolicy("."))
	if err != nil {
		fmt.Println(err) // a refusal: nothing ran
		return
	}
	fmt.Printf("%q, exit code %d\n", result.Stdout, result.ExitCode)
	// Output: "hello\n", exit code 3
}

func ExampleRunner_Elevate() {
	ctx, state := context.Background(), store.DefaultDir()
	r := &runner.Runner{Backend: local.New(state), Store: store.New(state, store.Options{})}
	defer r.Store.Close()
	r.Approver = runner.ApproverFunc(func(_ context.Context, request runner.Request) (runner.Answer, error) {
		fmt.Println("asked to lift", request.Denials[0].Rule) // show a person request.Args and request.Grant
		return runner.Answer{Approved: true, By: "me"}, nil
	})

	result, err := r.Run(ctx, cordon.Shell("mkdir -p ~/reports"), cordon.DefaultPolicy("."))
	if err == nil && result.Elevation != nil {
		result, err = r.Elevate(ctx, runner.Elevation{Run: result.ID})
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("exit code", result.ExitCode)
	// Output:
	// asked to lift outside-workspace
	// exit code 0
}

func ExampleRunner_RunPreview() {
	ctx, state := context.Background(), store.DefaultDir()
	r := &runner.Runner{Backend: local.New(state), Store: store.New(state, store.Options{})}
	defer r.Store.Close()

	result, err := r.RunPreview(ctx, cordon.Shell("echo text >notes.txt"), cordon.DefaultPolicy("."))
	if err != nil {
		fmt.Println(err)
		return
	}
	_, err = os.Stat("notes.txt")
	fmt.Println(result.Changed, "exists:", err == nil)

	if _, err := r.Apply(ctx, runner.Review{Run: result.ID, By: "me"}); err != nil {
		fmt.Println(err)
		return
	}
	_, err = os.Stat("notes.txt")
	fmt.Println("exists:", err == nil)
	// Output:
	// [notes.txt] exists: false
	// exists: true
}

func ExampleModelText() {
	result := &cordon.Result{
		ID:        "k3v7x2mq7aab",
		ExitCode:  1,
		Denials:   []cordon.Denial{{Op: cordon.OpConnect, Target: "example.test:443", Rule: cordon.RuleNetwork}},
		Elevation: &cordon.Grant{Hosts: []string{"example.test:443"}},
	}
	text := runner.ModelText{Ask: func(what, run string) string {
		return "to ask for " + what + ", call request_elevation with " + run
	}}
	fmt.Println(text.Render(result, nil))
	// Output:
	// [no output]
	// [exit code 1]
	// [blocked] connect example.test:443 (network)
	// [to ask for it, call request_elevation with k3v7x2mq7aab]
}
