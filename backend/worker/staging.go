package worker

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

const maxFolders = 16

// homeDir is a run's HOME. /tmp would not do: without namespaces, all runs and users share it.
const homeDir = "/dev/shm/cordon/home"

// staging is a server's private copy of one request's folders.
type staging struct {
	request *protocol.Request
	places  []string
	roots   []*os.Root
	// home is the folder behind homeDir, which does not go back.
	home string
	// held lets go of what the staging holds.
	held []func()
}

func (s *staging) close() {
	for _, drop := range slices.Backward(s.held) {
		drop()
	}
}

// folder makes one that lasts as long as the staging.
func (s *staging) folder(state string) (string, error) {
	scratch, err := statedir.NewScratch(state, false)
	if err != nil {
		return "", err
	}
	s.held = append(s.held, func() { _ = scratch.Close(false) }) // the next sweep removes what is left
	return scratch.Workspace, nil
}

// reword puts a refusal in the requester's paths.
func (s *staging) reword(err error) error {
	refusal, ok := errors.AsType[*cordon.Refusal](err)
	if !ok || s == nil {
		return err
	}
	back := strings.NewReplacer(s.places[0], s.request.Policy.Workspace)
	hint := back.Replace(refusal.Hint)
	_, lacksGuarantee := errors.AsType[access.MissingRefusal](err)
	if lacksGuarantee && !s.request.Policy.RefuseMissing {
		hint = "that is the worker's own setting; `cordon doctor` on its host says what it lacks"
	}
	return refusal.Gate.Refuse(hint, "%s", back.Replace(refusal.Message))
}

// stage admits a request, waits for its turn, and builds its folders.
func (s *session) stage(ctx context.Context) (err error) {
	staging, r := s.staging, s.staging.request
	if err := s.ceiling.admit(r.Policy); err != nil {
		return err
	}
	if len(r.Folders) != 1+len(r.Policy.Files.Copies) || len(r.Folders) > maxFolders || !path.IsAbs(r.Policy.Workspace) {
		return above("files.copies", "it takes a workspace and up to %d copies, with a list for each", maxFolders-1)
	}
	for _, entries := range r.Folders {
		if err := filetree.Check(entries); err != nil {
			return cordon.GatePolicy.Refuse("put large folders that the command does not need under `hide`",
				"the worker does not take the list of files: %v", err)
		}
	}
	select {
	case s.turns <- struct{}{}:
		staging.held = append(staging.held, func() { <-s.turns })
	case <-ctx.Done():
		return ctx.Err()
	}
	staging.home, err = staging.folder(s.state)
	if err != nil {
		return err
	}
	for range r.Folders {
		place, err := staging.folder(s.state)
		if err != nil {
			return err
		}
		root, err := os.OpenRoot(place)
		if err != nil {
			return err
		}
		staging.held = append(staging.held, func() { _ = root.Close() })
		staging.places, staging.roots = append(staging.places, place), append(staging.roots, root)
	}
	return staging.fill(ctx, s.conn, s.cache.of(s.wanted.Tenant))
}

// narrow cuts a plan to the ceiling, and gives it this worker's programs and a home.
func (s *session) narrow(p plan) plan {
	p.policy = s.ceiling.cut(p.policy, s.state)
	p.policy.Files.Copies = append(p.policy.Files.Copies, cordon.Copy{Path: homeDir, Source: s.staging.home})
	p.command.Env = environ.Set(environ.Set(p.command.Env, "PATH", s.search), "HOME", homeDir)
	return p
}

// A destination is where an entry goes.
type destination struct {
	root *os.Root
	filetree.Entry
}

// fill takes each content from the cache or else from the requester. The lists have been
// checked, so no name lies below a symlink.
func (s *staging) fill(ctx context.Context, conn *protocol.Conn, cache tenantCache) error {
	want, lacking := &protocol.Want{}, map[string][]destination{}
	for i, entries := range s.request.Folders {
		for _, e := range entries {
			at, err := destination{s.roots[i], e}, ctx.Err()
			switch {
			case err != nil:
			case e.Kind == filetree.Dir:
				err = at.root.Mkdir(e.Path, 0o777)
			case e.Kind == filetree.Link:
				err = at.root.Symlink(e.Sum, e.Path)
			case e.Size == 0:
				err = at.write(strings.NewReader(""))
			case lacking[e.Sum] != nil:
				lacking[e.Sum] = append(lacking[e.Sum], at)
			case !cache.use(e, at.write):
				want.Sums, lacking[e.Sum] = append(want.Sums, e.Sum), []destination{at}
			}
			if err != nil {
				return err
			}
		}
	}
	from := conn.Reader(protocol.Upload)
	from.Allow(protocol.Window)
	if err := conn.Send(protocol.Message{Want: want}); err != nil {
		return err
	}
	defer from.Close()
	buffered := bufio.NewReaderSize(from, 32<<10)
	for _, sum := range want.Sums {
		err := cache.add(lacking[sum][0].Entry, buffered, func(content io.ReaderAt) (err error) {
			for _, at := range lacking[sum] {
				err = errors.Join(err, at.write(io.NewSectionReader(content, 0, at.Size)))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// write makes a file that shares nothing with its source, and verifies it.
func (at destination) write(content io.Reader) error {
	file, err := at.root.OpenFile(at.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(filetree.Copy(file, content, at.Entry), file.Chmod(at.Mode), file.Close())
	if err != nil {
		_ = at.root.Remove(at.Path) // or the next attempt says so
	}
	return err
}
