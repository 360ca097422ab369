package access

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// MaxOutput is the most of a stream that a result can be asked to keep.
const MaxOutput = 64 << 20

// Unconfinable lists what [cordon.Policy.AcceptUnconfined] can hold.
var Unconfinable = []string{"reads", "network", "removals"}

// UnconfinedHint says so.
const UnconfinedHint = "use reads, network or removals"

// Validate refuses a policy whose fields make no sense on any host.
func Validate(p cordon.Policy) error {
	switch {
	case p.Workspace == "":
		return refuse("set Policy.Workspace", "the policy names no workspace")
	case !slices.Contains([]cordon.Mode{"", cordon.ModeReadOnly, cordon.ModeWorkspaceWrite}, p.Mode):
		return refuse("use read-only or workspace-write", "unknown mode %q", p.Mode)
	case !slices.Contains([]cordon.ReadScope{"", cordon.ReadListed, cordon.ReadAll}, p.Files.ReadScope):
		return refuse("use all or listed", "unknown read scope %q", p.Files.ReadScope)
	case !slices.Contains([]cordon.Observe{"", cordon.ObserveAll, cordon.ObserveWrites, cordon.ObserveOff}, p.Observe):
		return refuse("use all, writes or off", "unknown level of observation %q", p.Observe)
	case min(int64(p.Limits.Timeout), int64(p.Limits.Grace), p.Limits.Memory, int64(p.Limits.MaxProcs),
		p.Limits.MaxOutput, p.Limits.MaxTotalOutput) < 0:
		return refuse("use zero for the default", "a limit is negative")
	case slices.ContainsFunc(p.AcceptUnconfined, func(what string) bool { return !slices.Contains(Unconfinable, what) }):
		return refuse(UnconfinedHint, "%.200q cannot all be left unconfined", p.AcceptUnconfined)
	case p.Limits.MaxOutput > MaxOutput:
		return refuse("use at most 64MiB, or stream the output", "a result cannot keep %d bytes of a stream", p.Limits.MaxOutput)
	}
	for _, path := range slices.Concat(p.Files.Write, p.Files.Read, p.Files.Seal, p.Network.Sockets,
		p.Ceiling.Read, p.Ceiling.Write, p.Ceiling.Sockets) {
		if err := CheckPath(path); err != nil {
			return refuse(PathHint, "%q %v", path, err)
		}
	}
	for _, pattern := range slices.Concat(p.Files.Hide, p.Files.Protect) {
		if err := CheckPattern(pattern); err != nil {
			return refuse(PathHint, "%q %v", pattern, err)
		}
	}
	for _, standIn := range p.Files.Copies {
		for _, path := range []string{standIn.Path, standIn.Source} {
			if !paths.IsAbs(path) || paths.Join(path) != filepath.ToSlash(path) || CheckPath(path) != nil {
				return refuse("write a clean, absolute path", "%.200q cannot be the path of a copy", path)
			}
		}
	}
	_, allowedErr := hosts.ParseAllowed(p.Network.Hosts...)
	_, ceilingErr := hosts.Parse(p.Ceiling.Hosts...)
	if err := cmp.Or(allowedErr, ceilingErr); err != nil {
		return refuse(hosts.Hint, "%v", err)
	}
	if _, err := hosts.ParsePins(p.Network.Resolve...); err != nil {
		return refuse(hosts.PinHint, "%v", err)
	}
	return nil
}

// PathHint says how a policy's paths are written.
const PathHint = "write an absolute path, one that starts with ~/, or one relative to the workspace"

// CheckPath returns what is wrong with a policy's path, as the end of a sentence.
func CheckPath(path string) error {
	switch {
	case path == "":
		return errors.New("is empty")
	case strings.ContainsRune(path, 0):
		return errors.New("holds a NUL byte")
	case len(path) >= 4096:
		return errors.New("is longer than 4095 bytes")
	case path[0] == '~' && path != "~" && !strings.HasPrefix(filepath.ToSlash(path), "~/"):
		return errors.New("names another user's home with ~")
	case strings.HasPrefix(path, "$"):
		return errors.New("starts with a variable, and variables are not expanded")
	}
	return nil
}

// CheckPattern is [CheckPath] for a path that may hold wildcards.
func CheckPattern(pattern string) error {
	for name := range strings.SplitSeq(filepath.ToSlash(pattern), "/") {
		if name != "**" && strings.Contains(name, "**") {
			return errors.New("uses ** inside a name, but it stands for whole directories, as in **/.env")
		}
	}
	if _, err := filepath.Match(pattern, ""); err != nil {
		return errors.New("is not a valid pattern")
	}
	return CheckPath(pattern)
}

// RefuseMissing is the refusal for a run that lacks these guarantees under [cordon.Policy.RefuseMissing].
func RefuseMissing(missing []cordon.Guarantee) error {
	return refuse("`cordon doctor` says why; refuse_missing = false accepts that", "the run would lack %s, and refuse_missing is set", textfmt.Join(missing, ", "))
}
