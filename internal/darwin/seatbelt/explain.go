//go:build unix

package seatbelt

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// explain returns the denial behind a report, and what a grant for it would have to
// cover. The rule is empty if the policy does not explain the report, or the call would have failed anyway.
func (v *View) explain(r Report) (d cordon.Denial, needs []access.Need) {
	d = cordon.Denial{Target: r.Target, Program: r.Program, Count: r.Count}
	if peer, ok := strings.CutPrefix(r.Target, "remote:"); ok && r.Operation == "network-outbound" {
		// It went round the proxy, which no grant allows. The kernel mostly gives * for the address.
		if _, err := hosts.Parse(peer); err == nil {
			d.Op, d.Target, d.Rule = cordon.OpConnect, peer, cordon.RuleNetwork
		}
		return d, nil
	}
	if !filepath.IsAbs(r.Target) || filepath.Clean(r.Target) != r.Target || systemNoise(r.Target) {
		return d, nil
	}
	need := access.Need{Path: r.Target}
	switch {
	case r.Operation == "network-outbound":
		d.Op, d.Rule = cordon.OpSocket, v.socketRule(r.Target)
	case reads(r):
		d.Op, d.Rule = cordon.OpRead, v.readRule(r.Target)
	case strings.HasPrefix(r.Operation, "file-write") && wouldWrite(r):
		d.Op, d.Rule = cordon.OpWrite, v.writeRule(r.Target)
		need.Folder = strings.HasSuffix(r.Target, ".lock")
		if renames(r) && slices.Contains(v.pinned(), r.Target) {
			d.Rule = cmp.Or(d.Rule, cordon.RuleProtected)
			return d, nil // no grant for the directory would lift that
		}
	}
	need.Op = d.Op
	if v.copied(r.Target) {
		return d, nil
	}
	return d, []access.Need{need}
}

// systemNoise is what macOS's own libraries try in most programs, and do without.
func systemNoise(path string) bool {
	name := filepath.Base(path)
	if name == ".CFUserTextEncoding" {
		return true
	}
	if strings.HasPrefix(name, "xcrun_db") || strings.HasPrefix(name, ".GlobalPreferences") {
		return true
	}
	return paths.WithinAny(path, []string{
		"/private/var/run/mDNSResponder", "/private/var/run/syslog", "/Library/Preferences/Logging",
	})
}

func (v *View) socketRule(path string) cordon.Rule {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != os.ModeSocket {
		return ""
	}
	if paths.WithinAny(path, v.own) || v.rules.SocketAllowed(path) && v.Readable(path) {
		return ""
	}
	return cordon.RuleHostSocket
}

func (v *View) readRule(path string) cordon.Rule {
	if v.Readable(path) || unix.Access(path, unix.R_OK) != nil {
		return ""
	}
	return cmp.Or(v.rules.At(path).Rule, cordon.RuleHidden) // a copy's path has no rule
}

func (v *View) writeRule(path string) cordon.Rule {
	switch {
	case !v.at(path).write:
		return cmp.Or(v.rules.At(path).WriteRule(), cordon.RuleOutside) // nor has a cache
	case v.gitGuards(path):
		return cordon.RuleProtected
	}
	return ""
}

func reads(r Report) bool {
	op := r.Operation
	return strings.HasPrefix(op, "file-read") || strings.HasPrefix(op, "process-exec") || op == "file-clone"
}

func renames(r Report) bool {
	return r.Operation == "file-write-create" || r.Operation == "file-write-unlink"
}

// wouldWrite judges by the files as they are now. Seatbelt is asked before the file's own permissions are.
func wouldWrite(r Report) bool {
	inFolder := unix.Access(paths.Parent(r.Target), unix.W_OK|unix.X_OK) == nil
	switch r.Operation {
	case "file-write-create":
		return inFolder && !paths.IsDir(r.Target)
	case "file-write-unlink":
		if !inFolder || !paths.Exists(r.Target) {
			return false
		}
		return r.Program != "rmdir" || isEmpty(r.Target)
	case "file-write-data":
		// For a directory it is only access(2) asking.
		return !paths.IsDir(r.Target) && unix.Access(r.Target, unix.W_OK) == nil
	}
	return paths.Owned(r.Target)
}

func isEmpty(path string) bool {
	dir, err := os.Open(path + "/.")
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) == 0
}
