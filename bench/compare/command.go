//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const timeout = 2 * time.Minute

// A command has its folder, and the variables that it sets over the session's.
type command struct {
	dir       string
	args, env []string
	// start replaces (*exec.Cmd).Start in run, if it is set.
	start func(*exec.Cmd) error
}

type outcome struct {
	code           int
	stdout, stderr string
}

func bash(script string) []string { return []string{"bash", "-c", script} }

func (c command) cmd(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	cmd.Dir, cmd.Env = c.dir, append(append(os.Environ(), "PWD="+c.dir), c.env...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// run reads the output through pipes, as an agent does. A non-zero exit is no error.
func (c command) run(ctx context.Context) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := c.cmd(ctx)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := c.start
	if start == nil {
		start = (*exec.Cmd).Start
	}
	err := start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		err = ctx.Err()
	}
	if err != nil {
		return outcome{}, fmt.Errorf("%q: %w", c.args, err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}, nil
}

// succeed keeps a quick failure from counting as a quick run.
func (c command) succeed(ctx context.Context) error {
	out, err := c.run(ctx)
	if err == nil && out.code != 0 {
		return fmt.Errorf("%q exited %d\n%s%s", c.args, out.code, out.stdout, out.stderr)
	}
	return err
}

// background starts cmd, and returns what ends it.
func background(cmd *exec.Cmd) (stop func(), err error) {
	return func() {
		_ = cmd.Cancel()
		kill := time.AfterFunc(cmd.WaitDelay, func() { _ = cmd.Process.Kill() })
		defer kill.Stop()
		_ = cmd.Wait()
	}, cmd.Start()
}
