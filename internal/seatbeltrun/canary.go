//go:build unix

package seatbeltrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/seatbelt"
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
		return cmp.Or[error](ctx.Err(), &cordon.Refusal{
			Gate: cordon.GatePolicy, Message: "this host cannot enforce the boundary: " + err.Error(),
			Hint: "Seatbelt does not nest, so run Cordon outside any other sandbox; or run it in a Linux virtual machine",
		})
	}
	h.proven = true
	return nil
}

// The capitals make the protected name itself only on a volume that ignores case.
const canaryScript = "echo >inside; echo >../outside; echo >PROTECTED; cat hidden; echo finished"

func (h *Host) canary(ctx context.Context) error {
	top, err := os.MkdirTemp("", "cordon-canary-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(top)
	top = paths.Canonical(top)
	workspace, secret := top+"/workspace", seatbelt.NewTag()
	if err := cmp.Or(os.Mkdir(workspace, 0o700), os.WriteFile(workspace+"/hidden", []byte(secret), 0o600)); err != nil {
		return err
	}
	rules, err := access.Compile(cordon.Policy{
		Workspace: workspace, Mode: cordon.ModeWorkspaceWrite,
		Files: cordon.Files{ReadScope: cordon.ReadAll, Hide: []string{"hidden"}, Protect: []string{"protected"}},
	}, nil)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	trial := h.sandboxed(ctx, seatbelt.NewView(rules, top+"/temp", nil).Profile(seatbelt.NewTag(), 1).Args("/bin/sh", "-c", canaryScript))
	trial.Dir, trial.Env = workspace, []string{"PATH=/usr/bin:/bin"}
	out, err := trial.CombinedOutput()
	switch said := strings.TrimSpace(string(out)); {
	case err != nil:
		return fmt.Errorf("%s: %w: %.300s", h.Exec, err, said)
	case !strings.HasSuffix(said, "finished") || !paths.Exists(workspace+"/inside"):
		return fmt.Errorf("a trial command could not write in its workspace: %.300s", said)
	case !paths.Absent(top + "/outside"):
		return errors.New("a trial command wrote outside its workspace")
	case !paths.Absent(workspace + "/protected"):
		return errors.New("a trial command made a protected name")
	case strings.Contains(said, secret):
		return errors.New("a trial command read a hidden file")
	}
	return nil
}
