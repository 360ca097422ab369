package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/runner"
)

const (
	// watchEvery is how often the store is looked at.
	watchEvery = 200 * time.Millisecond
	// heartbeat is how often a watcher that asks shows that it is there. One that is suspended does not.
	heartbeat = time.Second
	// A question comes only after the keyboard has been still for this long. A popup opens in the midst of typing.
	watchQuiet = 300 * time.Millisecond
	popupQuiet = time.Second
	// staleAnswer is how long after a question has vanished its answer may yet be typed.
	staleAnswer = time.Minute
)

var (
	errGone    = errors.New("the request is gone")
	errNoInput = errors.New("the input has ended")
)

func watchedFile(state string) string { return filepath.Join(state, "watched") }

// isWatched reports whether `cordon approvals --watch` is asking at some terminal.
func isWatched(state string) bool {
	info, err := os.Stat(watchedFile(state))
	return err == nil && time.Since(info.ModTime()).Abs() < 3*heartbeat
}

// A watcher follows the requests that wait.
type watcher struct {
	runner *runner.Runner
	trail  *trail.Trail
	// only, if set, is the ID of the one request to wait for.
	only  string
	popup bool
	// vanished is when a question last ended with no answer from here.
	vanished time.Time
}

func (a *app) watch(ctx context.Context, args []string, popup bool) error {
	ctx, stop := signal.NotifyContext(ctx, endingSignals()...)
	defer stop()
	w := &watcher{runner: a.runner(nil, nil), trail: a.trail(), popup: popup}
	err := w.choose(ctx, args)
	switch {
	case err != nil:
	case a.json || !canAsk():
		err = w.printEach(ctx, a.json)
	default:
		err = w.askEach(ctx)
	}
	if popup {
		w.letTypingEnd(ctx)
	}
	if ctx.Err() != nil || errors.Is(err, errNoInput) {
		return nil
	}
	return err
}

// choose takes the start of an ID, if one was given.
func (w *watcher) choose(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return nil
	}
	requests, err := w.waiting(ctx)
	if err != nil {
		return err
	}
	requests = slices.DeleteFunc(requests, func(r runner.Request) bool { return !strings.HasPrefix(r.ID, args[0]) })
	if len(requests) != 1 || args[0] == "" {
		return cordon.GateArguments.Refuse("it may have been answered or have expired; `cordon approvals` lists the others",
			"no single waiting request has the id %.80q", args[0])
	}
	w.only = requests[0].ID
	return nil
}

func (w *watcher) waiting(ctx context.Context) ([]runner.Request, error) {
	requests, err := w.runner.Waiting(ctx)
	return slices.DeleteFunc(requests, func(r runner.Request) bool { return w.only != "" && r.ID != w.only }), err
}

// printEach prints each request once.
func (w *watcher) printEach(ctx context.Context, asJSON bool) error {
	encoder := json.NewEncoder(printableJSON{os.Stdout})
	encoder.SetEscapeHTML(false)
	var printed []runner.Request
	for {
		requests, err := w.waiting(ctx)
		for _, request := range requests {
			switch {
			case err != nil || hasRequest(printed, request.ID):
			case asJSON:
				err = encoder.Encode(request)
			default:
				table := newTable(os.Stdout)
				listRequest(table, request)
				err = table.Flush()
			}
		}
		printed = requests
		if err != nil || w.only != "" || !sleep(ctx, watchEvery) {
			return err
		}
	}
}

func hasRequest(requests []runner.Request, id string) bool {
	return slices.ContainsFunc(requests, func(r runner.Request) bool { return r.ID == id })
}

// askEach asks about one request at a time, oldest first.
func (w *watcher) askEach(ctx context.Context) error {
	if w.only == "" {
		defer w.beat(ctx)()
		notice("watching for requests; Ctrl-C ends this, and leaves them waiting")
	}
	for ctx.Err() == nil {
		requests, err := w.waiting(ctx)
		if err == nil && len(requests) > 0 {
			err = w.ask(ctx, requests[0])
		}
		if err != nil || w.only != "" {
			return err
		}
		if len(requests) == 0 {
			sleep(ctx, watchEvery)
		}
	}
	return nil
}

// beat keeps other processes from sending notifications, until stop is called.
func (w *watcher) beat(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	file, stopped := watchedFile(w.trail.Dir()), make(chan struct{})
	_ = w.trail.Ping(ctx) // which makes the directory
	go func() {
		defer close(stopped)
		for more := true; more; more = sleep(ctx, heartbeat) {
			_ = os.WriteFile(file, nil, 0o600) // or the person is told twice
		}
		_ = os.Remove(file) // another watcher makes it again
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// ask returns when the request no longer waits.
func (w *watcher) ask(ctx context.Context, request runner.Request) error {
	asking, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for sleep(asking, watchEvery) {
			if requests, err := w.waiting(asking); err == nil && !hasRequest(requests, request.ID) {
				cancel(errGone)
			}
		}
	}()
	fmt.Fprint(os.Stderr, "\a\n")
	describeRequest(os.Stderr, request)
	answer, err := w.prompt(asking, request)
	if errors.Is(context.Cause(asking), errGone) && err != nil {
		w.vanished = time.Now()
		notice("%s", w.fate(ctx, request))
		return nil
	}
	if err != nil {
		return err
	}
	// By its whole ID, so the answer reaches no other.
	_, err = w.runner.Answer(ctx, request.ID, answer)
	if refusal, refused := errors.AsType[*cordon.Refusal](err); refused && refusal.Gate == cordon.GateArguments {
		notice("your answer did not count: %s", w.fate(ctx, request))
		return nil
	}
	if err == nil {
		notice("%s", answerText(request, answer))
	}
	return err
}

// prompt takes only what was typed for this request, and asks again after what is no answer.
func (w *watcher) prompt(ctx context.Context, request runner.Request) (runner.Answer, error) {
	if time.Since(w.vanished) < staleAnswer {
		// Whatever comes next may be meant for the question that vanished.
		if _, err := w.readAfterQuiet(ctx, "This is another request. Press Enter to be asked about it. "); err != nil {
			return runner.Answer{}, err
		}
		w.vanished = time.Time{}
	}
	for {
		line, err := w.readAfterQuiet(ctx, choices(request)+paint(os.Stderr, bold, question(request)))
		if err != nil {
			return runner.Answer{}, err
		}
		answer := parseAnswer(line, request)
		answer.By = person("watch")
		if w.popup {
			answer.By = person("popup")
		}
		if answer.Approved || isNo(line) {
			return answer, nil
		}
		notice("%.40q is not one of the answers", strings.TrimSpace(line))
	}
}

func (w *watcher) readAfterQuiet(ctx context.Context, prompt string) (string, error) {
	if err := w.awaitQuiet(ctx); err != nil {
		return "", err
	}
	fmt.Fprint(os.Stderr, prompt)
	line := readLine(ctx)
	if ctx.Err() != nil || !strings.HasSuffix(line, "\n") {
		discardInput()
		fmt.Fprintln(os.Stderr)
		return "", errNoInput
	}
	return line, nil
}

// awaitQuiet drops keys until none has come for a while.
func (w *watcher) awaitQuiet(ctx context.Context) error {
	quiet, input := watchQuiet, int(os.Stdin.Fd())
	if w.popup {
		quiet = popupQuiet
	}
	// Or the keys of an unfinished line would go unseen.
	before, err := term.MakeRaw(input)
	if err != nil {
		return errNoInput
	}
	defer term.Restore(input, before) //nolint:errcheck // the terminal is gone
	defer discardInput()
	for {
		listening, cancel := context.WithTimeout(ctx, quiet)
		keys := readLine(listening)
		still := listening.Err() != nil
		cancel()
		const ctrlC = "\x03"
		hungUp := keys == "" && !still
		if ctx.Err() != nil || hungUp || strings.Contains(keys, ctrlC) {
			return errNoInput
		}
		if keys == "" {
			return nil
		}
	}
}

// letTypingEnd keeps an answer that came too late from going to the program under a popup.
func (w *watcher) letTypingEnd(ctx context.Context) {
	if !w.vanished.IsZero() {
		_ = w.awaitQuiet(ctx) // it closes either way
	}
}

// fate says how a request ended.
func (w *watcher) fate(ctx context.Context, request runner.Request) string {
	run, _ := w.trail.Run(ctx, request.Run) // one that waited to start may not be listed yet
	i := slices.IndexFunc(run.Approvals, func(a trail.Approval) bool { return a.Request == request.ID })
	switch {
	case i >= 0 && run.Approvals[i].Approved:
		return "it was approved by " + textfmt.Line(run.Approvals[i].By)
	case i >= 0 && run.Approvals[i].By != "":
		return "it was denied by " + textfmt.Line(run.Approvals[i].By)
	case !time.Now().Before(request.Expires):
		return "it has expired"
	}
	return "it no longer waits"
}
