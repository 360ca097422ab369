//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
)

// served times runs for which Cordon is already there.
func (s *session) served(ctx context.Context) error {
	// Two programs in one workspace would share its caches' mounts, which costs a fork.
	own := s.home + "/embedded"
	if err := repository(ctx, own, smallProject); err != nil {
		return err
	}
	library, closeLibrary := embedded(own)
	defer closeLibrary()
	mcp, stopMCP, err := s.overMCP(ctx)
	if err != nil {
		return err
	}
	defer stopMCP()
	web, stopWeb, err := s.overHTTP(ctx)
	if err != nil {
		return err
	}
	defer stopWeb()
	shell := prefixed(bareShell, namespaces...).trial(s.small, bash("true")...)
	syscall.Sync()
	// Back to back means in bursts: another's turn between two runs would be a pause.
	for _, pace := range []struct {
		name  string
		burst int
	}{{"back to back", 20}, {fmt.Sprint(s.pause, " apart"), 1}} {
		turns := schedule{samples: s.starts, burst: pace.burst, pause: s.pause}
		all, err := turns.time(ctx, bare.trial(s.small, "true"), library, web, shell, mcp)
		if err != nil {
			return err
		}
		const note = "`true`. MCP takes only shell text, so it is judged against bubblewrap with bash."
		s.report("Long-lived, "+pace.name, note, bareBwrap, all)
		for _, pair := range [][2]string{{library.name, bareBwrap}, {web.name, bareBwrap}, {mcp.name, bareShell}} {
			name, base := pair[0], pair[1]
			s.record(name+", "+pace.name+", against "+base, ratio(all, name, base), servedTarget)
		}
	}
	return nil
}

func succeeded(r cordon.Result) bool { return r.Status == cordon.StatusExited && r.ExitCode == 0 }

// converse starts a program that answers each line with a line.
func converse(ctx context.Context, c command) (say func(string) ([]byte, error), stop func(), err error) {
	cmd := c.cmd(ctx)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	end, err := background(cmd)
	lines := bufio.NewReader(out)
	return func(line string) ([]byte, error) {
		defer time.AfterFunc(timeout, func() { _ = out.Close() }).Stop()
		if _, err := io.WriteString(in, line+"\n"); err != nil {
			return nil, err
		}
		return lines.ReadBytes('\n')
	}, func() { _ = in.Close(); end() }, err
}

const (
	mcpInitialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18",` +
		`"capabilities":{},"clientInfo":{"name":"compare","version":"1"}}}`
	mcpRunTrue = `{"jsonrpc":"2.0","id":%d,"method":"tools/call",` +
		`"params":{"name":"run_command","arguments":{"command":"true"}}}`
)

// overMCP does without the SDK, whose initialisers would add to each run of the embedded runner.
func (s *session) overMCP(ctx context.Context) (trial, func(), error) {
	say, stop, err := converse(ctx, command{dir: s.small, args: []string{s.cordon, "mcp"}})
	if err != nil {
		return trial{}, nil, err
	}
	_, err = say(mcpInitialize)
	if err != nil {
		stop()
		return trial{}, nil, err
	}
	id, first := 0, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n"
	return trial{"Cordon, MCP", func(context.Context) error {
		id++
		line, err := say(first + fmt.Sprintf(mcpRunTrue, id))
		first = ""
		var answer struct {
			Result struct{ StructuredContent cordon.Result }
		}
		if err == nil && (json.Unmarshal(line, &answer) != nil || !succeeded(answer.Result.StructuredContent)) {
			return fmt.Errorf("it answered %s", line)
		}
		return err
	}}, stop, nil
}

func (s *session) overHTTP(ctx context.Context) (trial, func(), error) {
	token, err := host(ctx, `"$1" token create --tenant compare --role agent`, s.cordon)
	if err != nil {
		return trial{}, nil, err
	}
	log, err := os.Create(s.root + "/serve.log")
	if err != nil {
		return trial{}, nil, err
	}
	defer log.Close()
	cmd := command{dir: s.small, args: []string{s.cordon, "serve", "--listen", "127.0.0.1:0"}}.cmd(ctx)
	cmd.Stderr = log
	stop, err := background(cmd)
	if err != nil {
		return trial{}, nil, err
	}
	address, err := announced(log.Name())
	if err != nil {
		stop()
		return trial{}, nil, err
	}
	client := http.Client{Timeout: timeout}
	return trial{"Cordon, HTTP", func(ctx context.Context) error {
		run := strings.NewReader(`{"args":["true"]}`)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/v1/runs", run)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		var r cordon.Result
		if err == nil && (json.Unmarshal(body, &r) != nil || !succeeded(r)) {
			return fmt.Errorf("it answered %s", body)
		}
		return err
	}}, stop, nil
}

// announced waits for a server's log to name its address.
func announced(log string) (string, error) {
	var text []byte
	for range 500 {
		text, _ = os.ReadFile(log)
		if found := regexp.MustCompile(`(127\.0\.0\.1:[1-9]\d*)\D`).FindSubmatch(text); found != nil {
			return string(found[1]), nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return "", fmt.Errorf("the server did not start: %s", text)
}
