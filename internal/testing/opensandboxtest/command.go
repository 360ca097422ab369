package opensandboxtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon"
)

func (box *sandbox) command(w http.ResponseWriter, r *http.Request) {
	var request sdk.RunCommandRequest
	err := json.NewDecoder(r.Body).Decode(&request)
	unsupported := request.Argv != nil || request.Background
	if err != nil || request.Command == "" || unsupported {
		fail(w, http.StatusBadRequest, "INVALID_REQUEST_BODY", "invalid request, validation error: command is required")
		return
	}
	box.busy.RLock()
	defer box.busy.RUnlock()
	ctx, cancel := context.WithCancel(box.life)
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()

	events := &events{to: w}
	session := rand.Text()
	const spooled = `exec bash -c "$1" >"/tmp/$0.stdout" 2>"/tmp/$0.stderr"`
	cmd := cordon.Command{
		Args: []string{"sh", "-c", spooled, session, request.Command}, Dir: cmp.Or(request.Cwd, disk),
		Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/tmp"},
	}
	for _, env := range []map[string]string{box.request.Env, request.Envs} {
		for name, value := range env {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	policy := box.policy
	policy.Limits.Timeout = time.Duration(request.Timeout) * time.Millisecond
	prepared, err := box.backend.Prepare(ctx, cmd, policy)
	if err != nil {
		fail(w, http.StatusInternalServerError, "RUNTIME_ERROR", err.Error())
		return
	}
	defer prepared.Close()
	w.Header().Set("Content-Type", "text/event-stream")
	events.send("init", "text", session)
	events.send("ping", "text", "pong")
	var following sync.WaitGroup
	done := make(chan struct{})
	for _, stream := range []string{"stdout", "stderr"} {
		s := &spool{events: events, stream: stream, dir: box.temp, name: session + "." + stream}
		following.Go(func() { s.follow(done) })
	}
	result, err := prepared.Run(ctx)
	close(done)
	following.Wait()
	switch {
	case ctx.Err() != nil: // the stream just ends
	case err != nil:
		events.fail(err.Error())
	case result.Status != cordon.StatusExited:
		events.fail("-1")
	case result.ExitCode != 0:
		events.fail(strconv.Itoa(result.ExitCode))
	default:
		events.send("execution_complete", "execution_time", result.Usage.WallMS)
	}
	events.close()
}

// events writes bare JSON frames, with no "data:" before them.
type events struct {
	mu sync.Mutex
	to http.ResponseWriter
}

func (e *events) send(kind, field string, value any) {
	frame, _ := json.Marshal(map[string]any{"type": kind, field: value, "timestamp": time.Now().UnixMilli()})
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.to != nil {
		_, _ = e.to.Write(append(frame, "\n\n"...)) // the client may have gone
		_ = http.NewResponseController(e.to).Flush()
	}
}

func (e *events) fail(value string) {
	e.send("error", "error", map[string]any{"ename": "CommandExecError", "evalue": value})
}

func (e *events) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.to = nil
}
