package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/runner"
)

const (
	notifyTimeout = time.Minute
	// popupRetry is how often a popup is tried while tmux has no room or no client for it.
	popupRetry = 2 * time.Second
)

// A notifier tells the person of a request that no prompt shows.
type notifier struct {
	config *config.Config
	state  string
}

// notify is [runner.Runner.Notify].
func (n notifier) notify(ctx context.Context, request runner.Request, policy cordon.Policy) {
	command := n.command()
	socket, _, _ := strings.Cut(os.Getenv("TMUX"), ",")
	popsUp := n.config.Popup && filepath.IsAbs(socket)
	if len(command) == 0 && !popsUp {
		return
	}
	for isWatched(n.state) {
		if !sleep(ctx, heartbeat) {
			return
		}
	}
	if policy.Workspace == "" { // the request is for no command
		policy = n.config.Policy
	}
	rules, err := access.Compile(policy, nil)
	if err != nil {
		return // such a run is refused
	}
	outside := secrets.Outside{Rules: rules, Project: policy.Files.MovedFrom}
	if popsUp {
		go n.popUp(ctx, outside, socket, request.ID)
	}
	if len(command) == 0 {
		return
	}
	err = runNotifier(ctx, outside, command, request)
	if err != nil && n.config.Notify != nil { // a desktop need not have a notifier
		notice("notify under [approval] failed: %s", textfmt.Line(err.Error()))
	}
}

// command returns the program and the arguments that come before the text.
func (n notifier) command() []string {
	switch {
	case n.config.Notify != nil:
		return n.config.Notify
	case runtime.GOOS == "darwin":
		const show = `display notification (item 1 of argv) with title "Cordon"`
		return []string{"/usr/bin/osascript", "-e", "on run argv", "-e", show, "-e", "end run"}
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY")+os.Getenv("DBUS_SESSION_BUS_ADDRESS") != "":
		return []string{"notify-send", "--app-name=Cordon", "--", "Cordon"}
	}
	return nil
}

func runNotifier(ctx context.Context, outside secrets.Outside, command []string, request runner.Request) error {
	// A quick answer does not cut it short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), notifyTimeout)
	defer cancel()
	cmd, err := outside.Command(ctx, append(slices.Clip(command), notification(request)))
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, "CORDON_REQUEST="+request.ID)
	return cmd.Run()
}

// notification starts with a word of ours, so it is never an option.
func notification(request runner.Request) string {
	text := heading(request)
	if !request.Grant.Empty() {
		text += ": " + strings.Join(grantLines(request.Grant, nil), ", ")
	}
	if counts := sensitiveCounts(request.Lifts, ""); counts != "" {
		text = strings.Replace(text, ": ", ": "+counts+" among ", 1)
	}
	text = fmt.Sprintf("%.300s, in %.100s. To answer: cordon approvals --watch", text, request.Workspace)
	return strings.Map(inert, "Request "+request.ID+": "+text)
}

// inert replaces what could mean something to a shell, to markup or to a format, should a notifier pass the text on.
func inert(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" /.,:-_@+", r) {
		return r
	}
	return '_'
}

// popupScript ends with a status that tmux itself never gives. That is 0 while another popup is open, and 1 with no client.
const popupScript = `CORDON_HOME=$1 "$2" approvals --watch --popup -- "$3"; exit 3`

// popUp has tmux ask about one request. It returns when that was shown, or the request has ended.
func (n notifier) popUp(ctx context.Context, outside secrets.Outside, socket, id string) {
	self, err := os.Executable()
	if err != nil {
		return
	}
	args := []string{"tmux", "-S", socket, "display-popup", "-E", "-d", "/", "-w", "90%", "-h", "80%"}
	// With several arguments tmux uses no shell. It would take a final semicolon for the end of its command.
	args = append(args, "/bin/sh", "-c", popupScript, "sh", n.state+"/", self, id)
	for {
		cmd, err := outside.Command(ctx, args)
		if err != nil {
			notice("there is no popup: %s", textfmt.Line(err.Error()))
			return
		}
		exit, failed := errors.AsType[*exec.ExitError](cmd.Run())
		if failed && exit.ExitCode() != 1 || !sleep(ctx, popupRetry) {
			return
		}
	}
}

// sleep reports whether ctx has outlasted it.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
