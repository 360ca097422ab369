package hook

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// maxSessionID is more than any agent's.
const maxSessionID = 200

// WholeAgent is the [Session.Agent] of one that `cordon agent` confines.
const WholeAgent = "agent"

// A Session is one conversation of an agent. In each workspace it has one sandbox.
type Session struct {
	Agent string
	// Owner is the agent's process, or zero if that is not known.
	Owner int
	ID    string
}

// session is false where commands run each by itself.
func (c *Call) session() (Session, bool) {
	if runtime.GOOS != "linux" || c.Session == "" {
		return Session{}, false
	}
	return Session{Agent: c.agent.Name, Owner: agentProcess(), ID: c.Session}, true
}

// String is the form that [ParseSession] reads.
func (s Session) String() string { return fmt.Sprintf("%s:%d:%s", s.Agent, s.Owner, s.ID) }

// ParseSession reads what the hook has put in a command line.
func ParseSession(text string) (s Session, err error) {
	agent, rest, _ := strings.Cut(text, ":")
	owner, id, _ := strings.Cut(rest, ":")
	s = Session{Agent: agent, ID: id}
	s.Owner, err = strconv.Atoi(owner)
	if err != nil || id == "" {
		return s, fmt.Errorf("%.80q is not AGENT:PROCESS:ID", text)
	}
	return s, nil
}

// SandboxName is the same for all of a session's commands, and its subagents'.
func (s Session) SandboxName() string {
	sum := sha256.Sum256([]byte(s.ID))
	return fmt.Sprintf("%s-%x", s.Agent, sum[:5])
}

// Sandbox returns the one to start for the session.
func (s Session) Sandbox(workspace string) cordon.Sandbox {
	sandbox := cordon.Sandbox{
		Name:         s.SandboxName(),
		Workspace:    workspace,
		Lifetime:     24 * time.Hour,
		Resumable:    true,
		ForwardPorts: true,
		// The file tools of a confined agent have the workspace's /tmp, and not the host's.
		ShareTemp:     s.Agent != WholeAgent,
		WorkspaceTemp: s.Agent == WholeAgent,
	}
	if s.Owner > 1 && parentOf(s.Owner) != 0 {
		sandbox.Owner, sandbox.Lifetime = s.Owner, 30*24*time.Hour
	}
	return sandbox
}

// OwnTemp returns the directories in /tmp of which Claude Code tells this session's model:
// one for its temporary files, and one with its background tasks' output.
func (s Session) OwnTemp() (own cordon.Grant) {
	if s.Agent != "claude" || strings.Trim(s.ID, "0123456789abcdef-") != "" {
		return own
	}
	sessions, _ := filepath.Glob(fmt.Sprintf("%s/claude-%d/*/%s", access.TempDir, os.Geteuid(), s.ID))
	isOwn := func(dir string) bool { return paths.IsDir(dir) && paths.Canonical(dir) == dir && paths.Owned(dir) }
	for _, dir := range sessions {
		if isOwn(dir + "/scratchpad") {
			own.Write = append(own.Write, dir+"/scratchpad")
		}
		if isOwn(dir + "/tasks") {
			own.Read = append(own.Read, dir+"/tasks")
		}
	}
	return own
}
