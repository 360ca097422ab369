package opensandbox

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
)

// A command is what is kept of a client's run. Its id is the run's.
type command struct {
	id, text string
	begun    time.Time
	// log is nil in the foreground.
	log *tail
	// over is closed once ending is set.
	over   chan struct{}
	ending ending
}

type ending struct {
	at     time.Time
	wallMS int64
	// code is the protocol's -1 unless the command exited by itself.
	code    int
	notices []string
	// left says that it has left processes running.
	left bool
}

func endingOf(result *cordon.Result, err error) ending {
	e := ending{at: time.Now().UTC(), code: -1}
	if err != nil {
		p, _ := explain(err) // a run logs its own
		e.notices = []string{"cordon: " + p.Message}
		return e
	}
	if result.Status == cordon.StatusExited {
		e.code = result.ExitCode
	}
	e.wallMS = result.Usage.WallMS
	e.notices = notices(result)
	e.left = result.Left == cordon.LeftRunning
	return e
}

// reasons says why a command failed.
func (e ending) reasons() []string {
	if e.code > 0 {
		return append([]string{fmt.Sprint("exit status ", e.code)}, e.notices...)
	}
	return e.notices
}

func (cmd *command) ended() bool {
	select {
	case <-cmd.over:
		return true
	default:
		return false
	}
}

// A sandbox keeps its latest commands that have ended, within both of these.
const (
	maxKept      = 1000
	maxKeptBytes = 8 << 20
)

func (b *box) track(j job, text string, log *tail) *command {
	cmd := &command{id: j.ID, text: text, begun: time.Now().UTC(), log: log, over: make(chan struct{})}
	go func() {
		cmd.ending = endingOf(j.outcome())
		if log != nil {
			log.note(cmd.ending.notices)
		}
		close(cmd.over)
	}()
	b.mu.Lock()
	defer b.mu.Unlock()
	count, size := 0, 0
	for i, old := range slices.Backward(b.commands) {
		if old.ended() {
			count, size = count+1, size+len(old.text)+old.log.size()
			if count > maxKept || size > maxKeptBytes {
				b.commands = slices.Delete(b.commands, i, i+1)
			}
		}
	}
	b.commands = append(b.commands, cmd)
	return cmd
}

func (b *box) command(id string) (*command, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.commands, func(cmd *command) bool { return cmd.id == id }); i >= 0 {
		return b.commands[i], nil
	}
	return nil, problem{
		http.StatusNotFound,
		"COMMAND_NOT_FOUND",
		fmt.Sprintf("the sandbox has no command %.80q among its latest", id),
	}
}

type status struct {
	ID         string    `json:"id"`
	Content    string    `json:"content"`
	Running    bool      `json:"running"`
	ExitCode   *int      `json:"exit_code,omitempty"`
	Error      string    `json:"error,omitempty"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

func (cmd *command) status() status {
	s := status{ID: cmd.id, Content: cmd.text, Running: !cmd.ended(), StartedAt: cmd.begun}
	if !s.Running {
		s.ExitCode, s.FinishedAt = &cmd.ending.code, cmd.ending.at
		if cmd.ending.code != 0 {
			s.Error = strings.Join(cmd.ending.reasons(), "\n")
		}
	}
	return s
}

func inspect(c *call) error {
	switch first, second := c.r.PathValue("first"), c.r.PathValue("second"); {
	case first == "status":
		cmd, err := c.box.command(second)
		if err != nil {
			return err
		}
		return c.answer(http.StatusOK, cmd.status())
	case second == "logs":
		return c.showLog(first)
	}
	return unsupported("%.200q; a command has a status and logs", c.r.URL.Path)
}

func (c *call) showLog(id string) error {
	cmd, err := c.box.command(id)
	if err != nil {
		return err
	} else if cmd.log == nil {
		return invalid("command %s ran in the foreground, so its output was streamed", id)
	}
	cursor, err := c.number("cursor", 0, 0)
	if err != nil {
		return err
	}
	text, next := cmd.log.after(cursor, cmd.ended())
	c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	c.w.Header().Set("EXECD-COMMANDS-TAIL-CURSOR", strconv.Itoa(next))
	c.setWriteTimeout(bodyTimeout)
	_, _ = c.w.Write(text) // the client may have gone
	return nil
}
