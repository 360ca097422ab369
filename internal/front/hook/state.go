package hook

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// keptFor is how long a ticket holds. A person may be slow to answer the agent's own prompt.
const keptFor = time.Hour

// A State is the folder where the hook leaves things for the commands that it has rewritten.
// It lies in Cordon's state, where neither a confined command nor one in an agent's own sandbox can write.
type State string

// StateIn returns the hook's part of Cordon's state folder.
func StateIn(stateDir string) State { return State(filepath.Join(stateDir, "hook")) }

// Issue leaves a ticket for a command line, given without its program.
//
// An agent can obey the rule that allows `cordon hook run` while it skips the
// hook. The model could then write that line itself, without the person's limits.
func (s State) Issue(args []string) error {
	s.sweep("")
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	ticket := s.ticket(args)
	if err := os.WriteFile(ticket, nil, 0o600); err != nil {
		return err
	}
	return os.Chtimes(ticket, time.Time{}, time.Now()) // it may have been there already
}

// Issued reports whether the hook has lately written this very command line.
func (s State) Issued(args []string) bool {
	info, err := os.Lstat(s.ticket(args))
	return err == nil && time.Since(info.ModTime()) < keptFor
}

func (s State) ticket(args []string) string {
	return filepath.Join(string(s), fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(args, "\x00")))))
}

// newLink names the symlink by which one command tells the agent's shell where it ended.
func (s State) newLink(session string) string {
	return filepath.Join(string(s), linkPrefix(session)+strings.ToLower(rand.Text()[:12]))
}

func linkPrefix(session string) string {
	sum := sha256.Sum256([]byte(session))
	return fmt.Sprintf("cwd-%x-", sum[:6])
}

// EndSession removes what a session has left.
func (s State) EndSession(session string) { s.sweep(linkPrefix(session)) }

// sweep removes what has expired, and the names with this prefix if there is one.
func (s State) sweep(prefix string) {
	entries, _ := os.ReadDir(string(s)) // it need not exist yet
	for _, entry := range entries {
		info, err := entry.Info()
		expired := err == nil && time.Since(info.ModTime()) > keptFor
		if expired || prefix != "" && strings.HasPrefix(entry.Name(), prefix) {
			_ = os.Remove(filepath.Join(string(s), entry.Name())) // the next sweep tries again
		}
	}
}
