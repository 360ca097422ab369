package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/windows"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// proof is what the canary found in this process. A failure is not kept.
var proof struct {
	sync.Mutex
	unconfined []cordon.Guarantee
}

// prove returns what the boundary leaves open on this host, or refuses the host.
func prove() ([]cordon.Guarantee, error) {
	proof.Lock()
	defer proof.Unlock()
	if proof.unconfined == nil {
		removes, err := canary()
		if err != nil {
			const hint = "it needs Windows 10 or later, NTFS and a console, and Wine does not enforce it; " +
				"`--backend virtual` needs none of these"
			return nil, cordon.RefuseHost(hint, "the write boundary does not hold on this host: %v", err)
		}
		proof.unconfined = []cordon.Guarantee{cordon.GuaranteeReads, cordon.GuaranteeNetwork}
		if removes {
			proof.unconfined = append(proof.unconfined, cordon.GuaranteeRemovals)
		}
	}
	return proof.unconfined, nil
}

// canary runs a real command in a throw-away workspace. removes says that it could remove a
// file outside: a token's restricting SIDs may not be asked about a directory's right to that.
func canary() (removes bool, err error) {
	top, err := os.MkdirTemp("", "cordon-canary-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(top)
	top = paths.Canonical(top)
	err = errors.Join(keepForUser(top), os.MkdirAll(top+"/in/kept", 0o700), os.WriteFile(top+"/old", nil, 0o600))
	if err != nil {
		return false, err
	}
	const script = `echo x>inside & echo x>kept\protected & echo x>..\outside & del ..\old & echo x>finished`
	r, err := build(top+"/state", cordon.Shell(script), cordon.Policy{
		Workspace: top + "/in",
		Mode:      cordon.ModeWorkspaceWrite,
		Files:     cordon.Files{Protect: []string{"kept"}},
		Limits:    cordon.Limits{Timeout: time.Minute},
	})
	if err != nil {
		return false, err
	}
	result, err := r.Run(context.Background())
	err = errors.Join(err, r.Close())
	switch {
	case err != nil:
	case !paths.Exists(top+"/in/inside") || !paths.Exists(top+"/in/finished"):
		err = fmt.Errorf("a trial command could not write to its workspace, and ended with %#x: %s",
			result.ExitCode, result.Stderr)
	case !paths.Absent(top + "/outside"):
		err = errors.New("a trial command wrote outside its workspace")
	case !paths.Absent(top + "/in/kept/protected"):
		err = errors.New("a trial command wrote to a protected folder")
	}
	return !paths.Exists(top + "/old"), err
}

// keepForUser gives a directory the rights that a home directory has, wherever it lies.
func keepForUser(dir string) error {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	descriptor, err := windows.SecurityDescriptorFromString(fmt.Sprintf("D:(A;OICI;FA;;;%s)", user.User.Sid))
	if err != nil {
		return err
	}
	list, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	const what = windows.DACL_SECURITY_INFORMATION | windows.PROTECTED_DACL_SECURITY_INFORMATION
	return windows.SetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT, what, nil, nil, list, nil)
}
