// Agent gives a model a task and Cordon's tools, confined to the current folder.
//
//	AGENT_URL=http://localhost:8080/v1/chat/completions AGENT_MODEL=NAME agent 'fix the tests'
//
// AGENT_URL is an OpenAI-compatible endpoint, and AGENT_API_KEY its key if it needs one.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/setup"
	"github.com/cordon-run/cordon/skill"
)

const maxTurns = 30

const instructions = `You work in a sandbox, where by default the current folder is writable and the network is closed.
If something that the task needs is [blocked], call request_elevation, and accept the person's answer.
Call list_skills first: a skill may say how to do the task.`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, strings.Join(os.Args[1:], " "), os.Stdin, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "agent:", printable(err.Error()))
		os.Exit(1)
	}
}

func run(ctx context.Context, task string, in io.Reader, out io.Writer) error {
	// The policy passes on only harmless variables, so no command gets the key.
	m := model{url: os.Getenv("AGENT_URL"), name: os.Getenv("AGENT_MODEL"), key: os.Getenv("AGENT_API_KEY")}
	if m.url == "" || m.name == "" || task == "" {
		return errors.New("set AGENT_URL to a chat-completions endpoint and AGENT_MODEL to a model, and give a task")
	}
	// The person's config and the host fix the boundary here. No tool argument widens it.
	s, err := setup.Load(ctx, setup.Options{
		Approver: newTerminal(in, out),
		Limits:   cordon.Limits{Timeout: 2 * time.Minute},
	})
	if err != nil {
		return err
	}
	defer s.Close()
	policy := s.Policy
	policy.Limits.MaxOutput = min(policy.Limits.MaxOutput, maxText)

	skills, err := skill.Discover(ctx, s.Skills)
	if err != nil {
		return err
	}
	view, err := skills.View(policy)
	if err != nil {
		return err
	}
	return loop(ctx, m, &toolbox{s.Runner, policy, skills, view, map[string]bool{}}, task, out)
}

func loop(ctx context.Context, m model, box *toolbox, task string, out io.Writer) error {
	messages := []message{{Role: "system", Content: instructions}, {Role: "user", Content: task}}
	for range maxTurns {
		reply, err := m.complete(ctx, messages)
		if err != nil {
			return err
		}
		if reply.Content != "" {
			fmt.Fprintln(out, printable(reply.Content))
		}
		if len(reply.ToolCalls) == 0 {
			return nil
		}
		messages = append(messages, reply)
		for _, call := range reply.ToolCalls {
			fmt.Fprintf(out, "> %q %.200q\n", call.Function.Name, call.Function.Arguments)
			text := box.call(ctx, call.Function.Name, call.Function.Arguments)
			messages = append(messages, message{Role: "tool", ToolCallID: call.ID, Content: text})
		}
	}
	return fmt.Errorf("the model had not finished after %d turns", maxTurns)
}
