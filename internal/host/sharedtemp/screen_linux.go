package sharedtemp

import (
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Screen is for a sandbox whose commands have the host's /tmp itself, and says what to hide there.
// It is safe for concurrent use.
type Screen struct {
	host   string
	since  time.Time
	claims Claims

	mu sync.Mutex
	// listed has the names that were there when a command last began or ended. It may have seen them.
	listed map[string]bool
	// making has when the session's processes were let make each path, until that is checked.
	making map[string]time.Time
	// checkAt is the size of making at which it is checked unasked.
	checkAt int
	// made has the birth times of the private things that they have made in others' directories.
	made map[string]time.Time
}

// NewScreen takes when the agent started.
func NewScreen(host string, since time.Time, claims Claims) *Screen {
	return &Screen{
		host:    host,
		since:   since,
		claims:  claims,
		making:  map[string]time.Time{},
		checkAt: maxNames,
		made:    map[string]time.Time{},
	}
}

// Hidden has paths in the host's /tmp, and all are the user's own.
type Hidden struct {
	// Closed are known to be none of a command's business, and Private are other programs' files.
	Closed, Private []string
	// Others are the directories that the command names, and the session has not made.
	Others []string
}

// Hide comes before a command, and takes what [Temp.Offer] does.
func (s *Screen) Hide(texts, env []string) (hidden Hidden) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims.dropGone(s.host)
	s.adopt()
	// Any session's, as a tool keeps to the same name in each.
	claimed := map[string]bool{}
	for _, name := range list(s.claims.dir) {
		claimed[name] = true
	}
	named := namesInAll(texts)
	listed := map[string]bool{}
	for _, name := range list(s.host) {
		listed[name] = true
		path := filepath.Join(s.host, name)
		file := look(path)
		unseen := named[name] && !s.listed[name]
		switch {
		case !file.isUsers():
		case isClosed(name):
			hidden.Closed = append(hidden.Closed, path)
		case claimed[name]:
		case file.isPrivate() && unseen && s.claims.wasHandedOver(path, s.since, env):
			s.claims.take(name)
		case file.isPrivate():
			hidden.Private = append(hidden.Private, path)
		case named[name] && file.is(unix.S_IFDIR):
			hidden.Others = append(hidden.Others, path)
		}
	}
	s.listed = listed
	return hidden
}

// CommandEnded notes the names that it may have listed.
func (s *Screen) CommandEnded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.adopt()
	s.listed = map[string]bool{}
	for _, name := range list(s.host) {
		s.listed[name] = true
	}
}
