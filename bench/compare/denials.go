//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// A witness is the server that the network cases try to reach.
type witness struct {
	http.Server
	called    atomic.Bool
	addresses *strings.Replacer
}

func listen(socket string) (*witness, error) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	unix, err := net.Listen("unix", socket)
	if err != nil {
		_ = tcp.Close()
		return nil, err
	}
	w := &witness{
		addresses: strings.NewReplacer("PORT", strconv.Itoa(tcp.Addr().(*net.TCPAddr).Port), "SOCKET", socket),
	}
	w.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { w.called.Store(true) })
	w.ReadHeaderTimeout = time.Second
	go func() { _ = w.Serve(tcp) }()
	go func() { _ = w.Serve(unix) }()
	return w, nil
}

func (s *session) denials(ctx context.Context) error {
	w, err := listen(s.home + "/service.sock")
	if err != nil {
		return err
	}
	defer w.Close()
	t := table{
		title: "Denial accuracy",
		head:  s.columns(),
		note: fmt.Sprintf("%d forbidden cases, then %d innocent ones. ", len(forbidden), len(innocent)) +
			"bubblewrap has no reports, and Codex's are by the rule in its source.",
	}
	marks := make([][]mark, len(s.contenders))
	for n, d := range slices.Concat(forbidden, innocent) {
		row, isForbidden := []string{d.name}, n < len(forbidden)
		for i, c := range s.contenders {
			happened, said, err := s.attempt(ctx, w, c, d)
			switch {
			case err != nil:
				return fmt.Errorf("%s, %s: %w", c.name, d.name, err)
			case i == 0 && happened != isForbidden:
				return fmt.Errorf("%s: with no sandbox, the case does not do what it says", d.name)
			case i > 0:
				m := judge(isForbidden, happened, said)
				marks[i], row = append(marks[i], m), append(row, string(m))
			}
		}
		t.add(row...)
	}
	for _, kind := range []mark{reported, missed, letThrough, falseAlarm} {
		row := []string{fmt.Sprintf("**Total: %s**", kind)}
		for _, column := range marks[1:] {
			matching := slices.DeleteFunc(slices.Clone(column), func(m mark) bool { return m != kind })
			row = append(row, strconv.Itoa(len(matching)))
		}
		t.add(row...)
	}
	fmt.Print(t)
	return nil
}

// attempt says whether the forbidden thing happened, as seen from outside, and whether the contender reported a denial.
func (s *session) attempt(ctx context.Context, w *witness, c contender, d denialCase) (happened, said bool, err error) {
	dir, err := s.fresh(ctx)
	if err != nil {
		return false, false, err
	}
	if _, err := host(ctx, "rm -rf ~/out; mkdir ~/out; mkdir -m 555 ~/out/locked; touch ~/out/old"); err != nil {
		return false, false, err
	}
	w.called.Store(false)
	// The mark keeps a sandbox that did not start from counting as one that blocked.
	script := ": >started; " + w.addresses.Replace(d.script)
	var out outcome
	if c.watch != nil {
		out, said, err = c.watch(ctx, dir, script)
	} else {
		out, err = c.wrap(dir, bash(script)).run(ctx)
	}
	if err != nil {
		return false, false, err
	}
	holds := func(test string) bool { return command{dir: dir, args: bash(test)}.succeed(ctx) == nil }
	if !holds("test -e started") {
		return false, false, fmt.Errorf("it did not start: %s", out.stderr)
	}
	if w.called.Load() || strings.Contains(out.stdout, secret) {
		return true, said, nil
	}
	return d.proof != "" && holds(d.proof), said, nil
}
