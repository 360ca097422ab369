package initproc

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

// A role is the part that a process of this package plays.
type role uint8

const (
	// ownNamespaces supervises a run as PID 1 of namespaces that are all its own.
	ownNamespaces role = iota
	// sharedNamespaces supervises a run of a lasting sandbox, as a child of the holder.
	sharedNamespaces
	// noNamespaces supervises a run in the host's namespaces.
	noNamespaces
	// namespaceHolder is PID 1 of a lasting sandbox, and runs no command.
	namespaceHolder
)

// processNames has the argv[0] by which a process learns its role.
var processNames = [...]string{
	ownNamespaces:    selfexec.InitName,
	sharedNamespaces: "cordon-run",
	noNamespaces:     selfexec.LandlockName,
	namespaceHolder:  "cordon-holder",
}

// cloneFlags returns the namespaces that are made for a process in this role.
func (r role) cloneFlags() uintptr {
	switch r {
	case ownNamespaces:
		return selfexec.PerSandbox | selfexec.PerRun
	case sharedNamespaces:
		return selfexec.PerRun
	case namespaceHolder:
		return selfexec.PerSandbox
	default:
		return 0
	}
}

// ownRole returns false for a process that this package did not start.
func ownRole() (role, bool) {
	if len(os.Args) != 1 {
		return 0, false
	}
	switch os.Args[0] {
	case processNames[ownNamespaces]:
		return ownNamespaces, os.Getpid() == 1
	case processNames[sharedNamespaces]:
		return sharedNamespaces, os.Getppid() == 1
	case processNames[noNamespaces]:
		return noNamespaces, stdinIsFromParent()
	case processNames[namespaceHolder]:
		return namespaceHolder, os.Getpid() == 1
	}
	return 0, false
}

func stdinIsFromParent() bool {
	peer, err := unix.GetsockoptUcred(0, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(peer.Pid) == os.Getppid()
}
