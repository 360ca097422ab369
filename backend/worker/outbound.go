package worker

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// describeCopy makes the request for a worker with files of its own.
func (r *run) describeCopy(ctx context.Context) (err error) {
	if r.policy.RefuseMissing {
		return refuseRemote()
	}
	r.folders, err = undo.Folders(name, r.cmd, r.policy)
	if err != nil {
		return err
	}
	r.rules = r.folders[0].Rules
	r.request.Policy = portable(r.policy, r.rules)
	inPlace := filetree.Moves{}
	for i, folder := range r.folders {
		entries, err := folder.Scan(ctx)
		if err != nil {
			return err
		}
		inPlace[folder.Path] = folder.Path
		if i == 0 {
			entries = withStandIns(entries, r.rules)
		} else {
			files := &r.request.Policy.Files
			files.Copies = append(files.Copies, cordon.Copy{Path: folder.Path, Source: folder.Path})
		}
		r.request.Folders = append(r.request.Folders, entries)
	}
	cmd, err := inPlace.Command(r.cmd, r.policy, r.rules.Workspace)
	r.request.Command = cordon.Command{Args: cmd.Args, Dir: cmd.Dir, Env: cmd.Env, ID: cmd.ID}
	return err
}

// refuseRemote has a hint of its own, as nothing about this host is the cause.
func refuseRemote() error {
	err := access.RefuseMissing(remoteMissing)
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		refusal.Hint = "a worker with files of its own always does; " +
			"set refuse_missing in the worker's config instead, or take out worker.address"
	}
	return err
}

// inside returns a path in the workspace as a policy would write it.
func inside(path string, rules *access.Rules) string { return "." + path[len(rules.Workspace):] }

// portable returns a policy that means the same in a copy of the workspace. What it
// says of that is resolved here, as a pattern or a symlink may start outside.
func portable(p cordon.Policy, rules *access.Rules) cordon.Policy {
	within := func(list []string) (relative []string) {
		for _, path := range resolved(list, rules) {
			if paths.Within(path, rules.Workspace) {
				relative = append(relative, inside(path, rules))
			} else if paths.Within(rules.Workspace, path) {
				relative = append(relative, ".")
			}
		}
		return relative
	}
	// These narrow what the worker shows of its own files.
	outside := func(list []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(entry string) bool {
			return !strings.HasPrefix(entry, "/") && !strings.HasPrefix(entry, "~")
		})
	}
	files := cordon.Files{
		ReadScope: p.Files.ReadScope,
		Read:      within(p.Files.Read),
		Write:     within(p.Files.Write),
		Hide:      outside(slices.Concat(p.Files.Hide, p.Files.Mask)),
		Seal:      outside(p.Files.Seal),
	}
	for _, node := range rules.Below(rules.Workspace) {
		switch relative := inside(node.Path, rules); {
		case node.Rule == cordon.RuleSealed:
			files.Seal = append(files.Seal, relative)
		case !node.Read || node.InHiddenPlace() && !node.Outer.InHiddenPlace():
			files.Hide = append(files.Hide, paths.QuoteGlob(relative))
		case (node.Rule == cordon.RuleProtected || node.Guarded()) && !rules.OnlyGitProtects(node.Path):
			files.Protect = append(files.Protect, paths.QuoteGlob(relative))
		}
	}
	if !rules.At(rules.Workspace).Write {
		p.Mode = cordon.ModeReadOnly // also if the whole of it is protected
	}
	// A default is the worker's to choose, also where a front end has filled it in.
	l, usual := &p.Limits, access.WithDefaults(cordon.Limits{})
	l.Memory = unless(l.Memory, usual.Memory)
	l.MaxProcs = unless(l.MaxProcs, usual.MaxProcs)
	l.Grace = unless(l.Grace, usual.Grace)
	p.Workspace, p.Files, p.Env = rules.Workspace, files, nil
	p.Ceiling = cordon.Grant{Read: within(p.Ceiling.Read), Write: within(p.Ceiling.Write), Hosts: p.Ceiling.Hosts}
	return p
}

func unless[T comparable](value, usual T) (zero T) {
	if value == usual {
		return zero
	}
	return value
}

func resolved(list []string, rules *access.Rules) (all []string) {
	for _, path := range list {
		all = append(all, paths.Canonical(paths.Expand(path, rules.Home, rules.Workspace)))
	}
	return all
}

func resolvedCeiling(g cordon.Grant, rules *access.Rules) cordon.Grant {
	return cordon.Grant{
		Read:    resolved(g.Read, rules),
		Write:   resolved(g.Write, rules),
		Sockets: resolved(g.Sockets, rules),
		Hosts:   g.Hosts,
	}
}

// withStandIns adds an empty file or folder for each hidden one. The worker hides
// it in turn, so that reading it is a denial there as it is here.
func withStandIns(entries []filetree.Entry, rules *access.Rules) []filetree.Entry {
	kinds := map[string]filetree.Kind{".": filetree.Dir}
	empty := fmt.Sprintf("%x", sha256.Sum256(nil))
	for _, e := range entries {
		kinds[e.Path] = e.Kind
	}
	for _, node := range rules.Below(rules.Workspace) {
		name := path.Clean(inside(node.Path, rules))
		if node.Read || kinds[name] != "" || kinds[path.Dir(name)] != filetree.Dir {
			continue
		}
		if info, err := os.Lstat(node.Path); err == nil && info.IsDir() {
			entries = append(entries, filetree.Entry{Path: name, Kind: filetree.Dir})
		} else if err == nil {
			entries = append(entries, filetree.Entry{Path: name, Kind: filetree.File, Mode: 0o600, Sum: empty})
		}
	}
	filetree.Sort(entries)
	return entries
}

// upload sends only what it has listed, and each content once.
func (r *run) upload(sums []string) error {
	type source struct {
		filetree.Folder
		filetree.Entry
	}
	listed := map[string]source{}
	for i, entries := range r.request.Folders {
		for _, e := range entries {
			if e.Kind == filetree.File && e.Size > 0 {
				listed[e.Sum] = source{r.folders[i], e}
			}
		}
	}
	stream := r.conn.Writer(protocol.Upload)
	to := bufio.NewWriterSize(stream, 32<<10)
	for _, sum := range sums {
		s, ok := listed[sum]
		delete(listed, sum)
		if !ok {
			return r.fail(cordon.FailureGarbled, "the worker asks for content that was not offered")
		}
		file, err := s.Open(s.Entry.Path)
		if err == nil {
			err = errors.Join(filetree.Copy(to, file, s.Entry), file.Close())
		}
		if file == nil || errors.Is(err, filetree.ErrChanged) || errors.As(err, new(*fs.PathError)) {
			return r.fail(cordon.FailureMismatch, "%s changed while the workspace was being sent", clip(s.Entry.Path))
		} else if err != nil {
			return nil //nolint:nilerr // the worker's next message says why it stopped reading
		}
	}
	_, _ = to.Flush(), stream.Close() // as above
	return nil
}
