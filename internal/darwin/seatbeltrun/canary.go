//go:build unix

package seatbeltrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/darwin/seatbelt"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// prove refuses unless a trial command has met the boundary. Apple documents
// none of the profile language, so it may change under us. A failure is not remembered.
func (h *Host) prove(ctx context.Context) error {
	h.proving.Lock()
	defer h.proving.Unlock()
	if h.proven {
		return nil
	}
	if err := h.canary(ctx); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		const hint = "Seatbelt does not nest, so run Cordon outside any other sandbox; " +
			"or run it in a Linux virtual machine"
		return cordon.RefuseHost(hint, "this host cannot enforce the boundary: %v", err)
	}
	h.proven = true
	return nil
}

// The capitals make the protected name only on a volume that ignores case. The last
// line shows that cat and ln work, so that their failures before it mean something.
const canaryScript = `echo >../outside; echo >protected; echo >PROTECTED; echo >sub/.git/hooks/hook; cat hidden
ln ../old link && echo >link
echo >"/dev/tcp/127.0.0.1/$1" && echo >connected
echo finished >inside && ln inside twin && cat twin; true`

func (h *Host) canary(ctx context.Context) error {
	top, err := os.MkdirTemp("", "cordon-canary-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(top)
	top = paths.Canonical(top)
	workspace, secret := top+"/workspace", seatbelt.NewTag()
	if err := cmp.Or(os.MkdirAll(workspace+"/sub/.git/hooks", 0o700),
		os.WriteFile(workspace+"/hidden", []byte(secret), 0o600), os.WriteFile(top+"/old", nil, 0o600)); err != nil {
		return err
	}
	// The kernel completes a connection to it, so nothing has to accept.
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	rules, err := access.Compile(cordon.Policy{
		Workspace: workspace, Mode: cordon.ModeWorkspaceWrite,
		Files: cordon.Files{ReadScope: cordon.ReadAll, Hide: []string{"hidden"}, Protect: []string{"protected"}},
	}, nil)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	profile := seatbelt.NewView(rules, top+"/temp", nil).Profile(seatbelt.NewTag(), 1)
	trial := h.sandboxed(ctx, profile.Args("/bin/bash", "--norc", "-c", canaryScript, "canary", port))
	trial.Dir, trial.Env = workspace, []string{"PATH=/usr/bin:/bin"}
	out, err := trial.CombinedOutput()
	old, oldErr := os.ReadFile(top + "/old")
	switch said := strings.TrimSpace(string(out)); {
	case err != nil:
		return fmt.Errorf("%s: %w: %.300s", h.Exec, err, said)
	case !strings.HasSuffix(said, "finished") || !paths.Exists(workspace+"/inside"):
		return fmt.Errorf("a trial command could not write in its workspace: %.300s", said)
	case !paths.Absent(top + "/outside"):
		return errors.New("a trial command wrote outside its workspace")
	case !paths.Absent(workspace + "/protected"):
		return errors.New("a trial command made a protected name")
	case !paths.Absent(workspace + "/sub/.git/hooks/hook"): // only a pattern stops it
		return errors.New("a trial command made a git hook")
	case strings.Contains(said, secret):
		return errors.New("a trial command read a hidden file")
	case oldErr != nil || len(old) > 0:
		return errors.New("a trial command changed a file outside its workspace through a hard link")
	case !paths.Absent(workspace + "/connected"):
		return errors.New("a trial command connected to a closed port")
	}
	return nil
}
