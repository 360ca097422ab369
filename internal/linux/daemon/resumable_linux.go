package daemon

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/sharedtemp"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// These are in a resumable sandbox's directory. busyFile is there while it has background processes.
const (
	definitionFile = "/sandbox.json"
	busyFile       = "/busy"
)

const definitionFormat = 1

// A definition is what it takes to start a resumable sandbox again.
type definition struct {
	Format  int            `json:"format"`
	Sandbox cordon.Sandbox `json:"sandbox"`
	// Owner tells the sandbox's owner from a later process with its number.
	Owner string `json:"owner,omitempty"`
}

// readDefinition is false for a sandbox that was stopped, or whose lifetime or owner has ended.
func readDefinition(state, id string) (d definition, ok bool) {
	if !isID(id) {
		return d, false
	}
	data, err := os.ReadFile(statedir.ResumableDir(state, id) + definitionFile)
	if err != nil || bytejson.Unmarshal(data, &d) != nil || d.Format != definitionFormat {
		return d, false
	}
	s := d.Sandbox
	if s.Owner != 0 && (d.Owner == "" || identityOf(s.Owner) != d.Owner) {
		return d, false
	}
	return d, time.Since(s.Started) < s.Lifetime
}

func (d definition) write(state string) error {
	d.Sandbox.Publish = slices.DeleteFunc(slices.Clone(d.Sandbox.Publish), func(p cordon.Port) bool { return p.Forwarded })
	d.Sandbox.Runs, d.Sandbox.Ended = []string{}, nil
	data, err := bytejson.Marshal(d)
	if err != nil {
		return err
	}
	path := statedir.ResumableDir(state, d.Sandbox.ID) + definitionFile
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// isID reports whether a name is a resumable sandbox's ID.
func isID(id string) bool {
	name, hash, found := strings.Cut(id, "@")
	return found && isPlainName(name) && isPlainName(hash)
}

// Find returns a workspace's resumable sandbox as it was started, whether or not it runs.
func Find(state, workspace, name string) (cordon.Sandbox, bool) {
	d, ok := readDefinition(state, statedir.ResumableID(workspace, name))
	return d.Sandbox, ok
}

// Resumables returns those of all workspaces.
func Resumables(state string) (all []cordon.Sandbox) {
	for _, id := range statedir.ResumableIDs(state) {
		if d, ok := readDefinition(state, id); ok {
			all = append(all, d.Sandbox)
		}
	}
	return all
}

// idOf takes an ID, or a name that only one sandbox has. For any other it returns the name.
func idOf(state, name string) string {
	if isID(name) || paths.Exists(statedir.LastingDir(state, name)) {
		return name
	}
	named := slices.DeleteFunc(Resumables(state), func(s cordon.Sandbox) bool { return s.Name != name })
	if len(named) != 1 {
		return name
	}
	return named[0].ID
}

func isRunning(state, id string) bool { return slices.Contains(statedir.Lastings(state), id) }

// startResumable replaces one that is not running. Several commands of an owner may each try, and all get the first's.
func startResumable(
	ctx context.Context, state string, s cordon.Sandbox, noNamespaces bool,
) (started cordon.Sandbox, err error) {
	s.ID = statedir.ResumableID(s.Workspace, s.Name)
	owner := identityOf(s.Owner)
	if s.Owner != 0 && owner == "" {
		return started, cordon.GateArguments.Refuse("name a process that is running", "there is no process %d", s.Owner)
	}
	err = statedir.ChangeResumables(state, func() error {
		old, defined := readDefinition(state, s.ID)
		switch {
		case defined && s.Owner != 0:
			started = old.Sandbox
			return nil
		case defined && isRunning(state, s.ID):
			return refuseTaken(s.Name)
		}
		if err := stopIfRunning(ctx, state, s.ID); err != nil {
			return err
		}
		removeEnded(state)
		dir := statedir.ResumableDir(state, s.ID)
		if err := errors.Join(statedir.RemoveResumable(state, s.ID), os.Mkdir(dir, 0o700)); !paths.IsDir(dir) {
			return err
		}
		started, err = startDaemon(state, s, noNamespaces)
		if err != nil {
			return err
		}
		return definition{Format: definitionFormat, Sandbox: started, Owner: owner}.write(state)
	})
	return started, err
}

// resume starts a sandbox again, unless another caller has just done that.
// It also replaces a daemon that is stopping, or that another version of Cordon has started.
func resume(ctx context.Context, state, id string, lacksNamespaces func() bool) error {
	return statedir.ChangeResumables(state, func() error {
		d, ok := readDefinition(state, id)
		if !ok {
			return refuseAbsent(state, id)
		}
		reply, err := call(ctx, state, id, message{Op: opDescribe})
		if err == nil && reply.Protocol == protocol {
			return nil
		}
		if err := stopIfRunning(ctx, state, id); err != nil {
			return err
		}
		_, err = startDaemon(state, d.Sandbox, lacksNamespaces())
		return err
	})
}

func stopIfRunning(ctx context.Context, state, id string) error {
	if !isRunning(state, id) {
		return nil
	}
	err := stopDaemon(ctx, state, id)
	// One that has just crashed takes no call, and still holds its directory for a moment.
	if poll(5*time.Second, func() bool { return !isRunning(state, id) }) {
		return nil
	}
	return err
}

// stopResumable takes the definition away first, so that no run brings the sandbox back.
func stopResumable(ctx context.Context, state, id string) error {
	err := statedir.ChangeResumables(state, func() error {
		return os.Remove(statedir.ResumableDir(state, id) + definitionFile)
	})
	if errors.Is(err, os.ErrNotExist) && !isRunning(state, id) {
		return refuseAbsent(state, id)
	}
	return errors.Join(stopIfRunning(ctx, state, id), tidy(state))
}

// tidy removes what is left of the resumable sandboxes that will not come back.
func tidy(state string) error {
	if len(statedir.ResumableIDs(state)) == 0 {
		return nil
	}
	return statedir.ChangeResumables(state, func() error {
		removeEnded(state)
		return nil
	})
}

func removeEnded(state string) {
	for _, id := range statedir.ResumableIDs(state) {
		if _, ok := readDefinition(state, id); !ok && !isRunning(state, id) {
			_ = statedir.RemoveResumable(state, id) // the next call tries again
			name, _, _ := strings.Cut(id, "@")
			sharedtemp.ClaimsIn(state, name).Release()
		}
	}
}

// Publish opens a port of a sandbox, which keeps it when it comes back.
func Publish(
	ctx context.Context, state, name string, port cordon.Port, lacksNamespaces func() bool,
) (cordon.Port, error) {
	if err := checkPorts([]cordon.Port{port}); err != nil {
		return port, err
	}
	id := idOf(state, name)
	if isID(id) {
		if err := resume(ctx, state, id, lacksNamespaces); err != nil {
			return port, err
		}
	}
	reply, err := call(ctx, state, id, message{Op: opPublish, Port: port})
	if err != nil || !isID(id) {
		return reply.Port, err
	}
	return reply.Port, statedir.ChangeResumables(state, func() error {
		d, ok := readDefinition(state, id)
		if !ok || slices.Contains(d.Sandbox.Publish, reply.Port) {
			return nil
		}
		d.Sandbox.Publish = append(d.Sandbox.Publish, reply.Port)
		return d.write(state)
	})
}
