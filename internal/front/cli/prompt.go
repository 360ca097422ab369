package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

// defaultStanding is how long "w" at a prompt grants for.
const defaultStanding = "8h"

func canAsk() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) && inForeground() }

// person names the user, and the way in which they answered.
func person(how string) string {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return name + " (" + how + ")"
}

// Approve asks at the terminal. Without one it says where to answer, and waits.
func (s *session) Approve(ctx context.Context, request runner.Request) (runner.Answer, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// While a command runs, the signals are its own.
	if request.Kind != runner.KindContinue {
		go func() {
			select {
			case <-s.streams.Signals:
				cancel(cordon.GateApproval.Refuse("", "a signal came before an answer"))
			case <-ctx.Done():
			}
		}()
	}
	if !canAsk() {
		notice("%s; a person can run: cordon approve %s", summary(request), request.ID)
		runner.Unattended(ctx)
		<-ctx.Done()
		return runner.Answer{}, unprompted(ctx, request)
	}
	if os.Getenv("TERM") != "dumb" {
		// The command wrote to this terminal. End any open sequence, and reset what
		// could hide the prompt: attributes, character sets, margins and wrapping.
		fmt.Fprint(os.Stderr, "\x18\x1b\\\x1b[!p\x1b[?7h\x1b[0m\x0f\x1b(B")
	}
	describeRequest(os.Stderr, request)
	// What was typed, or what the command made the terminal type, is no answer.
	discardInput()
	fmt.Fprint(os.Stderr, choices(request), paint(os.Stderr, bold, question(request)))
	line := readLine(ctx)
	if !strings.HasSuffix(line, "\n") {
		discardInput()
		fmt.Fprintln(os.Stderr)
	}
	if ctx.Err() != nil {
		return runner.Answer{}, unprompted(ctx, request)
	}
	answer := parseAnswer(line, request)
	if !answer.Approved && !isNo(line) {
		notice("%.40q is not one of the answers, and is taken as a no", strings.TrimSpace(line))
	}
	noteStanding(request, answer)
	return answer, nil
}

// unprompted returns why a question ended with no answer from this terminal, and
// says so unless the refusal of the whole call will.
func unprompted(ctx context.Context, request runner.Request) error {
	cause := context.Cause(ctx)
	// A retry has a reason when it follows a run, whose result is then what comes back.
	midRun := request.Kind == runner.KindContinue || request.Kind == runner.KindRetry && request.Reason != ""
	refusal, refused := errors.AsType[*cordon.Refusal](cause)
	switch {
	case refused && midRun:
		notice("%s, which is a no", refusal.Message)
	case !refused && !errors.Is(cause, context.Canceled):
		notice("%s", textfmt.Line(cause.Error()))
	}
	return cause
}

func choices(request runner.Request) (text string) {
	if !request.Exact.Empty() {
		text = "  o allows only " + strings.Join(some(grantLines(request.Exact, nil), 3, 0), ", ") + "\n"
	}
	if !request.Grant.Empty() {
		text += "  w keeps the grant in this workspace for " + defaultStanding + ", or as in \"w 30m\"\n"
	}
	return text
}

func isNo(line string) bool {
	return slices.Contains([]string{"", "n", "no"}, strings.ToLower(strings.TrimSpace(line)))
}

// parseAnswer takes whatever it does not know for a no.
func parseAnswer(line string, request runner.Request) runner.Answer {
	answer := runner.Answer{By: person("terminal")}
	word, span, _ := strings.Cut(strings.ToLower(strings.TrimSpace(line)), " ")
	switch {
	case span == "" && (word == "y" || word == "yes"):
		answer.Approved = true
	case span == "" && word == "o" && !request.Exact.Empty():
		answer.Approved, answer.Exact = true, true
	case word == "w" && !request.Grant.Empty():
		if lasts, err := textfmt.ParseDuration(cmp.Or(span, defaultStanding)); err == nil && lasts > 0 {
			answer.Approved, answer.Until = true, time.Now().Add(lasts)
		}
	}
	return answer
}
