package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Files is a workspace as a client may read and change it: as a command could, and by no link.
type Files struct {
	tenant *Tenant
	folder filetree.Folder
	by     string
}

// Files opens the policy's workspace, which can be filled even if its commands only read.
// by names the client in the audit trail.
func (t *Tenant) Files(policy cordon.Policy, by string) (*Files, error) {
	policy.Mode = cordon.ModeWorkspaceWrite
	rules, err := access.Compile(policy, nil)
	if err != nil {
		return nil, err
	}
	return &Files{t, filetree.Folder{Path: rules.Workspace, Source: rules.Workspace, Rules: rules}, by}, nil
}

// A File is one name in a workspace.
type File = api.File

const special = "special file, such as a pipe"

func fileOf(name string, info fs.FileInfo) File {
	kind := api.FileType("special")
	switch info.Mode().Type() {
	case 0:
		kind = "file"
	case fs.ModeDir:
		kind = "folder"
	case fs.ModeSymlink:
		kind = "link"
	}
	return File{
		Path:     name,
		Type:     kind,
		Size:     info.Size(),
		Mode:     fmt.Sprintf("%04o", uint32(info.Mode().Perm())),
		Modified: info.ModTime().UTC(),
	}
}

// clean returns a path that starts at the workspace, and is not hidden.
func (f *Files) clean(name string) (string, error) {
	cleaned := path.Clean(name)
	if !filepath.IsLocal(cleaned) || strings.ContainsRune(name, 0) || len(name) > 1024 {
		return "", cordon.GateArguments.Refuse("give a path of up to 1,024 bytes that starts at the workspace",
			"%.200q is not a path in the workspace", name)
	}
	if at := f.folder.At(cleaned); !at.ShowsHost() {
		return "", forbidden(cleaned, at.Rule)
	}
	return cleaned, nil
}

func forbidden(name string, rule cordon.Rule) error {
	return cordon.GatePolicy.Refuse("a command that a person has granted it can reach it", "%.200q is %s", name, rule)
}

// explain keeps the server's own paths out of an error.
func explain(name string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case unreachable(err, errno):
		return refusal(ErrNotFound, "no link on the way to it is followed", "%.200q is not in the workspace", name)
	case errno == syscall.EACCES || errno == syscall.ENAMETOOLONG || errno == syscall.ENOTEMPTY:
		return refusal(ErrConflict, "a command can look into that", "%.200q: %v", name, errno)
	}
	return err
}

// unreachable reports whether a name is missing, or lies behind a file or a symlink.
func unreachable(err error, errno syscall.Errno) bool {
	if errors.Is(err, fs.ErrNotExist) || errno == syscall.ENOTDIR || errno == syscall.ELOOP {
		return true
	}
	// os.Root has no errno for a symlink that leads out.
	_, ofPath := errors.AsType[*fs.PathError](err)
	return ofPath && errno == 0
}

// Stat describes one name.
func (f *Files) Stat(name string) (File, error) {
	name, err := f.clean(name)
	if err != nil {
		return File{}, err
	}
	dir, err := f.folder.In(path.Dir(name))
	if err != nil {
		return File{}, explain(name, err)
	}
	defer dir.Close()
	info, err := dir.Lstat(path.Base(name))
	if err != nil {
		return File{}, explain(name, err)
	}
	return fileOf(name, info), nil
}

// maxListed is how many names of one folder can be listed.
const maxListed = 10_000

// List describes what is in a folder, in order.
func (f *Files) List(name string) ([]File, error) {
	name, err := f.clean(name)
	if err != nil {
		return nil, err
	}
	root, err := f.folder.In(name)
	if err != nil {
		return nil, explain(name, err)
	}
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return nil, explain(name, err)
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxListed + 1) // io.EOF for an empty one
	if len(names) > maxListed {
		return nil, cordon.GateArguments.Refuse("list it with a command", "%.200q has over %d names", name, maxListed)
	}
	files := []File{}
	for _, inner := range slices.Sorted(slices.Values(names)) {
		if info, err := root.Lstat(inner); err == nil && f.folder.At(path.Join(name, inner)).ShowsHost() {
			files = append(files, fileOf(path.Join(name, inner), info))
		}
	}
	return files, nil
}

// Open opens a regular file to read it.
func (f *Files) Open(name string) (*os.File, error) {
	found, err := f.Stat(name)
	if err != nil {
		return nil, err
	}
	if found.Type != "file" {
		return nil, refusal(ErrConflict, "only a regular file has content, and no link is followed",
			"%.200q is a %s", name, strings.Replace(string(found.Type), "special", special, 1))
	}
	file, err := f.folder.Open(found.Path)
	return file, explain(name, err)
}

// Write replaces a file whole, and makes the folders above it.
func (f *Files) Write(ctx context.Context, name string, mode fs.FileMode, content io.Reader) (File, error) {
	if strings.HasSuffix(name, "/") {
		return File{}, cordon.GateArguments.Refuse("name a file; the folders above it are made",
			"%.200q ends with a slash", name)
	}
	name, err := f.clean(name)
	if err != nil {
		return File{}, err
	}
	// First out of any command's reach, so that what is judged is what is written.
	err = f.tenant.Spool(func(spool *os.File) error {
		sum, most := sha256.New(), f.tenant.service.Limits.File
		size, err := io.Copy(io.MultiWriter(spool, sum), io.LimitReader(content, most+1))
		switch _, ours := errors.AsType[*fs.PathError](err); {
		case size > most:
			return FileTooLarge(most)
		case ours:
			return err
		case err != nil:
			return cordon.GateArguments.Refuse("send it again", "the file did not arrive: %v", err)
		}
		after := filetree.Entry{
			Path: name,
			Kind: filetree.File,
			Mode: mode.Perm(),
			Size: size,
			Sum:  hex.EncodeToString(sum.Sum(nil)),
		}
		return f.make(ctx, "write", after, func(filetree.Entry) (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(spool, 0, size)), nil
		})
	})
	if err != nil {
		return File{}, err
	}
	return f.Stat(name)
}

// FileTooLarge is the refusal of a file over the limit.
func FileTooLarge(most int64) error {
	return refusal(ErrTooLarge, "send it in parts, or have the operator raise --max-file",
		"the file is over %s", textfmt.Size(most))
}

// Remove removes a file, a link or an empty folder.
func (f *Files) Remove(ctx context.Context, name string) error {
	found, err := f.Stat(name)
	if err != nil {
		return err
	}
	if inside, _ := f.List(name); len(inside) > 0 || found.Path == "." {
		return refusal(ErrConflict, "remove it with a command",
			"%.200q is a folder that is not empty, or is the workspace", name)
	}
	return f.make(ctx, "remove", filetree.Entry{Path: found.Path}, nil)
}

// describe refuses what a change cannot be checked against.
func (f *Files) describe(name string) (filetree.Entry, error) {
	const hint = "remove it with a command"
	switch found, _ := f.Stat(name); { // Describe meets the same error
	case found.Type == "special":
		return filetree.Entry{}, refusal(ErrConflict, hint, "%.200q is a %s", name, special)
	case found.Type == "file" && found.Size > filetree.MaxBytes:
		return filetree.Entry{}, refusal(ErrConflict, hint, "%.200q is over %s", name, textfmt.Size(filetree.MaxBytes))
	}
	return f.folder.Describe(name)
}

// make has a change judged, then recorded, and then made.
func (f *Files) make(ctx context.Context, action string, after filetree.Entry, content filetree.Content) error {
	if after.Path == "." {
		return refusal(ErrConflict, "name a file in it", "the workspace is a folder")
	}
	var changes []filetree.Change
	for at, parts := 1, strings.Split(after.Path, "/"); at <= len(parts); at++ {
		want := after
		if at < len(parts) {
			want = filetree.Entry{Path: path.Join(parts[:at]...), Kind: filetree.Dir}
		}
		now, err := f.describe(want.Path)
		if err != nil {
			return explain(after.Path, err)
		}
		if now.Kind != "" && want.Kind != "" && (now.Kind == filetree.Dir) != (want.Kind == filetree.Dir) {
			return refusal(ErrConflict, "remove that first; no link is followed", "%.200q is a %s", now.Path, now.Kind)
		}
		if now != want {
			changes = append(changes, filetree.Change{Before: now, After: want})
		}
	}
	for name, rule := range f.folder.Forbidden(changes, content) {
		return forbidden(name, rule)
	}
	event := trail.FileEvent{
		Action:    action,
		Workspace: f.folder.Path,
		Path:      redact.New(nil).Name(after.Path),
		Size:      after.Size,
		By:        f.by,
	}
	if err := f.tenant.Trail.NoteFile(ctx, event); err != nil {
		return Unrecorded(err)
	}
	var outcome cordon.Result
	if err := f.folder.Apply(changes, content, &outcome); err != nil {
		return explain(after.Path, err)
	}
	if len(outcome.Conflicts)+len(outcome.Denials) > 0 {
		return refusal(ErrConflict, "look at its folder, and try again",
			"%.200q changed while it was being written", after.Path)
	}
	return nil
}
