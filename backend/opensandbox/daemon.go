package opensandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
)

// killed is the daemon's status for an end by a signal, which is also how its timeout ends a command.
const killed = -1

// maxAnswer bounds a list that a script writes.
const maxAnswer = 64 << 20

type event struct {
	Type, Text string
	Error      struct{ Evalue string }
}

var errEnded = errors.New("the command has ended")

// execute runs shell text, once, and gives each line that it prints to take.
func (box *sandbox) execute(
	ctx context.Context, text string, timeout time.Duration, take func(stream, line string) error,
) (status int, err error) {
	left := int64(maxReply)
	request := sdk.RunCommandRequest{Command: text, Timeout: (timeout + time.Millisecond - 1).Milliseconds()}
	err = box.daemon.RunCommand(allowing(ctx, &left), request, func(frame sdk.StreamEvent) (err error) {
		var e event
		// The SDK passes on what it has of a frame when the stream breaks.
		err = json.Unmarshal([]byte(frame.Data), &e)
		if left < 0 {
			return errTooLarge
		}
		if err != nil {
			return garbled("an event is cut short or is not JSON")
		}
		left = maxReply
		switch e.Type {
		case "stdout", "stderr":
			return take(e.Type, strings.TrimRight(e.Text, "\r\n")) // later daemons keep the newline
		case "error":
			status, err = strconv.Atoi(e.Error.Evalue)
			if err != nil || !isFailureStatus(status) {
				return garbled("it gave no exit status, but %.200q", e.Error.Evalue)
			}
			return errEnded
		case "execution_complete":
			return errEnded // the daemon holds the stream open for another second
		}
		return nil
	})
	switch {
	case errors.Is(err, errEnded):
		return status, nil
	case err == nil:
		return 0, fault{cordon.FailureLost, "the stream ended before the command did"}
	}
	return 0, err
}

func isFailureStatus(status int) bool { return status == killed || status >= 1 && status <= 255 }

// do runs one of Cordon's own scripts in the work folder.
func (box *sandbox) do(ctx context.Context, script string) error {
	ctx, cancel := context.WithTimeout(ctx, longWait)
	defer cancel()
	said := capture.New(400)
	text := fmt.Sprintf("set -e\nmkdir -p %s\ncd %s\n%s", quote(box.own("")), quote(box.workDir), script)
	status, err := box.execute(ctx, text, longWait, func(_, line string) error {
		_, err := fmt.Fprint(said, line, " ")
		return err
	})
	if words, _ := said.Text(); err == nil && status != 0 {
		return fault{cordon.FailureLost, fmt.Sprintf("status %d in the container: %s", status, strings.TrimSpace(words))}
	}
	return err
}

// ask is do for a script whose output is wanted, byte for byte.
func (box *sandbox) ask(ctx context.Context, script string, to io.Writer, limit int64) error {
	if err := box.do(ctx, "rm -f "+ownDir+"/answer\n{\n"+script+"\n} >"+ownDir+"/answer"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, longWait)
	defer cancel()
	answer, err := box.daemon.DownloadFile(allowing(ctx, &limit), box.own("answer"), "")
	if err != nil {
		return err
	}
	defer answer.Close()
	_, err = io.Copy(to, answer)
	return err
}

// put uploads one of Cordon's own files.
func (box *sandbox) put(ctx context.Context, name string, content io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, longWait)
	defer cancel()
	metadata := sdk.FileMetadata{Path: box.own(name), Mode: sdk.OctalMode(0o600)}
	return box.daemon.UploadFile(ctx, content, sdk.UploadFileOptions{Metadata: metadata})
}

func (box *sandbox) own(name string) string { return box.workDir + "/" + ownDir + "/" + name }
