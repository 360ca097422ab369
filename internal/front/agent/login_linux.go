package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/policy/mask"
)

// A login is a [Login] on this host. Its real file is read at each use, as an agent outside may have renewed it.
// Only a server's answer is ever written there, and never anything of the agent's.
type login struct {
	Login
	path string
	// ending is what all stand-ins of the access token end in.
	ending, refreshStandIn string

	mu sync.Mutex
	// forms has those stand-ins, and others the ones of ID tokens.
	forms, others []string
	// last is the file as it was last read or written.
	last *document
}

var errLoggedOut = errors.New("the agent has been logged out; log in outside `cordon agent`")

func (h *Home) addLogin(described Login) error {
	k, c := &h.keys, h.copies[described.File]
	l := &login{Login: described, path: c.real, last: c.original.clone()}
	access, refresh := l.last.text(parseKey(l.Access)), l.last.text(parseKey(l.Refresh))
	if access == "" {
		return nil
	}
	origins, err := h.originsOf(l.Hosts, l.URLs, "*")
	if err != nil {
		return err
	}
	k.logins, k.hosts, k.requests = append(k.logins, l), append(k.hosts, l.Hosts...), append(k.requests, l.Requests...)

	name := l.File + ":" + l.Access
	standIn := k.standInFor(name, access)
	l.forms, l.ending = []string{standIn}, standIn[len(mask.PublicStart(access)):]
	k.bind(secrets.Binding{
		Name:    name,
		StandIn: standIn,
		Value:   access,
		Ending:  l.ending,
		Forms:   l.givenForms,
		Fetch:   func(context.Context, secrets.Use) (string, error) { return l.current(l.Access) },
	}, origins)
	if refresh == "" {
		return nil
	}

	name = l.File + ":" + l.Refresh
	l.refreshStandIn = k.standInFor(name, refresh)
	if l.TokenURL == "" {
		return nil
	}
	server, path, err := k.allowURL(l.TokenURL)
	if err != nil {
		return cordon.GatePolicy.Refuse("write it as https://HOST/PATH", "the profile's token_url %v", err)
	}
	renewal := &secrets.Renewal{Path: path, Begin: l.begin, Store: l.store}
	k.bind(secrets.Binding{Name: name, StandIn: l.refreshStandIn, Value: refresh, Renewal: renewal}, []origin{server})
	return nil
}

func (l *login) givenForms() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.forms)
}

func (l *login) hasGiven(standIn string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(l.forms, standIn) || slices.Contains(l.others, standIn)
}

// reread needs the lock. It keeps what it had if the file is half written.
func (l *login) reread() {
	if d, exists, err := readReal(l.path); err == nil && (!exists || len(d.keys(nil)) > 0) {
		l.last = d
	}
}

func (l *login) current(key string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reread()
	value := l.last.text(parseKey(key))
	if value == "" {
		return "", errLoggedOut
	}
	return secrets.Clean(value)
}

// begin keeps other sessions from using the refresh token at the same time, as a server may take it only once.
func (l *login) begin(ctx context.Context) (refresh string, end func(), err error) {
	dir := filepath.Dir(paths.Canonical(l.path))
	lock, err := filelock.OpenDir(dir)
	if err != nil {
		return "", nil, err
	}
	// Any command can lock a directory that it can read, so the wait has an end.
	const longest, pause = 35 * time.Second, 20 * time.Millisecond
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < longest && !filelock.Try(lock); {
		time.Sleep(pause)
	}
	refresh, err = l.current(l.Refresh)
	if err == nil {
		err = errors.Join(ctx.Err(), checkWritable(dir))
	}
	if err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return refresh, func() { _ = lock.Close() }, nil
}

// checkWritable comes first, as a new token that cannot be stored would leave the person with none.
func checkWritable(dir string) error {
	probe, err := os.CreateTemp(dir, ".cordon-*")
	if err != nil {
		return fmt.Errorf("new tokens could not be stored: %w", err)
	}
	_, err = probe.WriteString("probe")
	return errors.Join(err, probe.Close(), os.Remove(probe.Name()))
}

func (l *login) store(tokens secrets.Tokens) (shown secrets.Tokens, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if strings.HasSuffix(tokens.Access, l.ending) || tokens.Refresh == l.refreshStandIn {
		return shown, errors.New("the server has answered with a stand-in")
	}
	l.reread()
	now := time.Now()
	set := func(key string, value any, given bool) {
		if key != "" && given {
			l.last.set(parseKey(key), value)
		}
	}
	set(l.Access, tokens.Access, true)
	set(l.Refresh, tokens.Refresh, tokens.Refresh != "")
	set(l.ID, tokens.ID, tokens.ID != "")
	set(l.Expires, now.UnixMilli()+int64(1000*tokens.ExpiresIn), tokens.ExpiresIn > 0)
	set(l.RefreshExpires, now.UnixMilli()+int64(1000*tokens.RefreshExpiresIn), tokens.RefreshExpiresIn > 0)
	set(l.Renewed, now.UTC().Format(time.RFC3339Nano), true)
	if err := writeReal(l.path, l.last); err != nil {
		return shown, fmt.Errorf("the new tokens could not be stored: %w", err)
	}

	shown = secrets.Tokens{Access: mask.PublicStart(tokens.Access) + l.ending, Refresh: l.refreshStandIn}
	if !slices.Contains(l.forms, shown.Access) {
		l.forms = append(l.forms, shown.Access)
	}
	if tokens.ID != "" {
		shown.ID = secrets.StandIn(l.File+":"+l.ID, tokens.ID)
		l.others = append(l.others, shown.ID)
	}
	return shown, nil
}
