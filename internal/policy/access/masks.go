package access

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/mask"
)

// A masked file is a hidden one, for which a backend may show a copy with stand-ins for the secrets.
// A backend that knows nothing of masks therefore leaks nothing.
type maskedFile struct {
	mask.File
	mask.Copy
	// given is set for a copy that is not made from the file.
	given bool
}

// systemFiles are the settings of all users that may have secrets among them.
var systemFiles = map[string]mask.Format{
	"/etc/gitconfig": mask.Git,
	"/etc/npmrc":     mask.INI,
	"/etc/pip.conf":  mask.INI,
}

func (c *compiler) maskSystemFiles() {
	for path, format := range systemFiles {
		c.maskFile(path, format)
	}
}

// loginFiles are where a login command writes its token, which the person may run while a command does.
var loginFiles = map[string]mask.Format{"~/.npmrc": mask.INI, "~/.config/composer/auth.json": mask.JSON}

// maskLoginFiles covers them before they have a secret.
// Only Linux can show a copy, so elsewhere one that exists stays readable.
func (c *compiler) maskLoginFiles() {
	for name, format := range loginFiles {
		path := c.resolve(c.expand(name))
		if _, known := c.rules.masks[path]; known {
			continue
		}
		file := mask.File{Path: path, Format: format}
		_, shown, err := readMasked(file)
		coverable := errors.Is(err, fs.ErrNotExist) || err == nil && runtime.GOOS == "linux"
		if coverable && !c.inWorkingTree(path) {
			c.restrict(c.expand(name), markMask)
			c.rules.masks[path] = maskedFile{File: file, Copy: shown}
		}
	}
}

func (c *compiler) maskRepoConfigs(configs []string) {
	for _, path := range configs {
		// A symlink that a command planted there must not get it a masked view of a private file.
		resolved := c.resolve(path)
		if c.marks[resolved]&markPrivate != 0 {
			continue
		}
		c.maskGitConfig(path)
		// Where its repository is writable, git can then change it as it can one with no secret.
		if c.marks[resolved]&markMask != 0 && gitrepo.IsConfigOfGitDir(resolved) {
			c.marks[resolved] |= markObeyed
		}
	}
}

// maskGitConfig leaves a file of the working tree as it is, since git could not work with it hidden.
func (c *compiler) maskGitConfig(path string) {
	if !c.inWorkingTree(c.resolve(path)) {
		c.maskFile(path, mask.Git)
	}
}

func (c *compiler) inWorkingTree(path string) bool {
	repo := c.rules.Repo
	if repo == nil {
		return paths.Within(path, c.rules.Workspace)
	}
	if !paths.Within(path, repo.Top) || paths.Within(path, repo.Common) {
		return false
	}
	// Git tracks nothing in a nested repository's .git, and a bare one only as test data.
	if gitrepo.InDotGit(path[len(repo.Top):]) {
		return false
	}
	return !gitrepo.IsConfigOfGitDir(path) || repo.Staged()(path)
}

// maskFile marks a settings file if it has secrets. One that cannot be parsed is hidden.
func (c *compiler) maskFile(path string, format mask.Format) {
	resolved := c.resolve(path)
	if c.examined[resolved] || c.resolver.FoundAbsent(resolved) {
		return
	}
	c.examined[resolved] = true
	file := mask.File{Path: resolved, Format: format}
	original, masked, err := readMasked(file)
	switch {
	case errors.Is(err, paths.ErrNotRegular), errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
	case err == nil && bytes.Equal(original, masked.Content):
	case format == mask.Git && c.inWorkingTree(resolved):
	// In a working tree, a masked copy could be committed and then checked out over the real file.
	case err != nil || c.inWorkingTree(resolved):
		c.restrict(path, markHide|markFound)
	default:
		c.restrict(path, markMask)
		c.rules.masks[resolved] = maskedFile{File: file, Copy: masked}
	}
}

// maskListed takes the policy's own patterns. It comes after all else that hides, and shows nothing that is hidden.
func (c *compiler) maskListed(patterns []string) {
	if len(patterns) == 0 {
		return
	}
	before := c.marks
	c.marks = map[string]mark{}
	for _, pattern := range patterns {
		c.restrictMoved(pattern, markHide)
	}
	listed := c.marks
	c.marks = before
	for path, m := range listed {
		c.marks[path] |= m &^ markHide
		if m&markHide != 0 && c.marks[path]&markMask == 0 {
			c.marks[path] |= c.maskListedFile(path)
		}
	}
}

// maskListedFile hides a file that git tracks, as its copy would be committed in its place.
func (c *compiler) maskListedFile(path string) mark {
	if c.marks[path]&markPrivate != 0 || c.rules.mayBeTracked(path) {
		return markHide
	}
	file := mask.File{Path: path, Format: mask.FormatOf(path), Listed: true, Workspace: c.rules.Workspace}
	_, shown, err := readMasked(file)
	if err != nil {
		return markHide
	}
	c.rules.masks[path] = maskedFile{File: file, Copy: shown}
	return markMask
}

func readMasked(settings mask.File) (original []byte, masked mask.Copy, err error) {
	file, err := paths.OpenNoLinks(filepath.FromSlash(settings.Path))
	if err != nil {
		return nil, masked, err
	}
	defer file.Close()
	original, err = paths.ReadRegular(file, mask.MaxSize)
	if err != nil {
		return nil, masked, err
	}
	masked, err = settings.Show(original)
	return original, masked, err
}

// Masked returns the copy to show in place of a hidden file, as the file was when the rules were compiled.
func (r *Rules) Masked(path string) (content []byte, ok bool) {
	file, known := r.masks[path]
	if !known || r.marks[path]&(markHide|markSeal) != 0 {
		return nil, false
	}
	node := r.byPath[paths.Key(path)]
	if node == nil || node.Read || !node.Outer.ShowsHost() {
		return nil, false
	}
	return file.Content, true
}

// Show masks hidden files with the given copies. It is for rules that nothing has used yet.
func (r *Rules) Show(copies map[string][]byte) {
	const hiding = markHide | markFound | markPrivate
	for path, content := range copies {
		if r.marks[path]&hiding != 0 {
			r.marks[path] = r.marks[path]&^hiding | markMask
			r.masks[path] = maskedFile{Copy: mask.Copy{Of: path, Content: content}, given: true}
		}
	}
	r.settle(r.marks, r.top)
}

// IsMasked reports whether [Rules.Masked] has a copy.
func (r *Rules) IsMasked(path string) bool {
	_, ok := r.Masked(path)
	return ok
}

// IsMaskedGitConfig reports whether a file is masked as git's settings.
func (r *Rules) IsMaskedGitConfig(path string) bool {
	file, known := r.masks[path]
	return known && file.Format == mask.Git
}

// MaskedAndStaged returns the masked files that are in the index now. None was when the rules were compiled.
func (r *Rules) MaskedAndStaged() (staged []string) {
	for _, path := range slices.Sorted(maps.Keys(r.masks)) {
		if r.masks[path].Listed && r.IsMasked(path) && r.isInIndex(path) {
			staged = append(staged, path)
		}
	}
	return staged
}

// MayHoldSecret reports whether a file is hidden or masked, or would be without a grant.
func (r *Rules) MayHoldSecret(path string) bool {
	_, masked := r.masks[path]
	return masked || r.At(path).InHiddenPlace()
}

// MaskAgain is [Rules.Masked] for the file as it is now.
func (r *Rules) MaskAgain(path string) ([]byte, error) {
	if file := r.masks[path]; file.given {
		return file.Content, nil
	}
	_, masked, err := readMasked(r.masks[path].File)
	return masked.Content, err
}

// MaskedCopies returns the copies that the command is shown, in the order of their paths. It leaves out the
// system's files, whose secrets are not the caller's own.
func (r *Rules) MaskedCopies() (copies []mask.Copy) {
	for _, path := range slices.Sorted(maps.Keys(r.masks)) {
		if r.IsMasked(path) && !paths.Within(path, "/etc") {
			copies = append(copies, r.masks[path].Copy)
		}
	}
	return copies
}

// CouldGrantHost reports whether HOST:PORT is under the ceiling.
func (r *Rules) CouldGrantHost(host string) bool { return r.hostCeiling.Admits(host) }

// Unmask returns an edit of a git config with the secrets of its original back in it, if the command saw them masked.
func (r *Rules) Unmask(path string, original, edited []byte) ([]byte, error) {
	if _, known := r.masks[path]; !known {
		return edited, nil
	}
	return mask.RestoreGit(original, edited)
}

// WithInPlace is [Rules.With] for a command that is running. It refuses to make a masked file writable:
// the command may have read the copy, and would put the stand-ins in place of the person's secrets.
func (r *Rules) WithInPlace(grant cordon.Grant) (*Rules, error) {
	wider, err := r.With(grant)
	if err != nil {
		return nil, err
	}
	for path := range r.masks {
		if wider.At(path).Write && !r.At(path).Write {
			return nil, cordon.GatePolicy.Refuse("run the command again with the grant",
				"the command may have read %s masked", path)
		}
	}
	return wider, nil
}
