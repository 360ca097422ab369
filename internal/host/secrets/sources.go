package secrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// commandTimeout leaves a person the time to unlock a keyring.
const commandTimeout = time.Minute

// fromSource also returns what to do if the value is of no use.
func fromSource(ctx context.Context, secret cordon.Secret, policy cordon.Policy) (value, hint string, err error) {
	hasSource := secret.File+secret.Keyring != "" || len(secret.Command) > 0
	value = account.Of(policy.Host).Getenv(secret.Name)
	hint = "set the variable in Cordon's own environment, or name a file, command or keyring under [[secret]]"
	if !hasSource && value != "" {
		return value, hint, nil
	}
	rules, err := access.Compile(policy, nil)
	if err != nil {
		return "", "see `cordon policy`", err
	}
	outside := Outside{Rules: rules, Project: policy.Files.MovedFrom}
	switch {
	case !hasSource:
		value, err = fromMaskedFile(secret.Name, rules)
		return value, hint, err
	case secret.File != "":
		value, err = outside.ReadFile(secret.File)
		return value, "put the value alone in a regular file", err
	case secret.Keyring != "":
		value, err = outside.Output(ctx, keyringLookup(secret.Keyring), "")
		return value, "install libsecret's secret-tool, and store the value with the attributes service and username", err
	}
	value, err = outside.Output(ctx, secret.Command, "")
	if path := outside.readableCopy(secret.Command[1:], value); path != "" {
		hint = "name it with file in place of command, or add it to hide under [files]"
		return "", hint, fmt.Errorf("its value is in %s, which the command could read", path)
	}
	return value, "run its command yourself to see why; it must print the value alone, and lie where no run can write", err
}

// keyringLookup uses the attributes under which Python's keyring and gh store a value.
func keyringLookup(entry string) []string {
	i := strings.LastIndexByte(entry, '/')
	if i < 0 {
		return []string{"secret-tool", "lookup", "service", entry}
	}
	return []string{"secret-tool", "lookup", "service", entry[:i], "username", entry[i+1:]}
}

// Outside reads files and runs programs unconfined, and keeps clear of what a command could have planted.
type Outside struct {
	Rules *access.Rules
	// Project is [cordon.Files.MovedFrom].
	Project string
}

// writable also counts a workspace that is read-only now, as an earlier run may have written there.
func (o Outside) writable(path string) bool {
	inProject := o.Project != "" && o.Project != o.Rules.Home && paths.Within(path, o.Project)
	return inProject || paths.Within(path, o.Rules.Workspace) || o.Rules.At(path).WritesHost()
}

// followsPlantedLink reports whether a command could have made a symlink on the way to a path.
func (o Outside) followsPlantedLink(path string) bool {
	_, links, _ := new(paths.Resolver).Resolve(path)
	return slices.ContainsFunc(links, func(link paths.Link) bool { return o.writable(paths.Parent(link.Path)) })
}

func (o Outside) mayBePlanted(path string) bool {
	return o.followsPlantedLink(path) || o.writable(paths.Canonical(path))
}

// readableCopy returns a file among a source's arguments that has the value and is not hidden, or "".
func (o Outside) readableCopy(args []string, value string) string {
	value = strings.TrimSpace(value)
	if len(value) < minValue {
		return ""
	}
	for _, word := range args {
		path := paths.Canonical(paths.Expand(word, o.Rules.Home, o.Rules.Home))
		if !o.Rules.At(path).ShowsHost() {
			continue
		}
		content, _ := o.ReadFile(path) // most arguments are no file
		if strings.Contains(content, value) {
			return path
		}
	}
	return ""
}

// OutOfReach returns those of the files that no command could have written.
func (o Outside) OutOfReach(files []string) []string {
	return slices.DeleteFunc(slices.Clone(files), o.mayBePlanted)
}

// ReadFile reads a small regular file, whose path may start with "~/".
func (o Outside) ReadFile(path string) (string, error) {
	path = paths.Expand(path, o.Rules.Home, o.Rules.Workspace)
	if o.followsPlantedLink(path) {
		return "", fmt.Errorf("the way to %s has a link that a command could have made", path)
	}
	if paths.Within(path, o.Rules.Workspace) {
		content, err := paths.ReadIn(o.Rules.Workspace, "."+path[len(o.Rules.Workspace):], 2*maxValue)
		return string(content), err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := paths.ReadRegular(file, 2*maxValue)
	return string(content), err
}

// Command prepares a program to run in the home directory, unless a confined command could have changed it.
func (o Outside) Command(ctx context.Context, args []string) (*exec.Cmd, error) {
	searchPath := o.searchPath()
	program, err := o.find(args[0], searchPath)
	if err != nil {
		return nil, err
	}
	for _, word := range append([]string{program}, args[1:]...) {
		path := paths.Expand(word, o.Rules.Home, o.Rules.Home)
		if paths.Exists(path) && !paths.IsDir(path) && o.mayBePlanted(path) {
			return nil, fmt.Errorf("its command would run unconfined, and a confined one can change %s", path)
		}
	}

	// The program may call any other by name.
	searchPath = slices.DeleteFunc(searchPath, o.linksIntoReach)

	cmd := exec.CommandContext(ctx, program, args[1:]...)
	cmd.Dir = o.Rules.Home
	cmd.Env = environ.Set(o.Rules.Account.Environ(), "PATH", cmp.Or(strings.Join(searchPath, ":"), "/usr/bin:/bin"))
	cmd.Env = environ.Set(cmd.Env, "PWD", cmd.Dir)
	return cmd, nil
}

// Output runs such a program, and returns what it prints. No error quotes any of that.
func (o Outside) Output(ctx context.Context, args []string, input string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd, err := o.Command(ctx, args)
	if err != nil {
		return "", err
	}
	var output boundedText
	cmd.Stdin, cmd.Stdout = strings.NewReader(input), &output
	cmd.WaitDelay = time.Second // it may leave an agent behind, which keeps the pipe open
	err = cmd.Run()
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s did not end within %s", cmd.Path, commandTimeout)
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%s failed: %w", cmd.Path, err)
	}
	return string(output), nil
}

// searchPath is PATH less the directories in a command's reach.
func (o Outside) searchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(o.Rules.Account.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || o.mayBePlanted(dir)
	})
}

// linksIntoReach reports whether a directory has a symlink to what a command can change, or cannot be listed.
func (o Outside) linksIntoReach(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err != nil || slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.Type() == os.ModeSymlink && o.mayBePlanted(filepath.Join(dir, entry.Name()))
	})
}

// namedOnPath returns each entry on the search path that has one of the names. A symlink counts even if it
// leads nowhere, as a command may yet make its target.
func (o Outside) namedOnPath(names ...string) (found []string) {
	for _, dir := range o.searchPath() {
		for _, name := range names {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				found = append(found, filepath.Join(dir, name))
			}
		}
	}
	return found
}

func (o Outside) find(name string, searchPath []string) (string, error) {
	if strings.Contains(name, "/") {
		if !filepath.IsAbs(name) && !strings.HasPrefix(name, "~/") {
			return "", fmt.Errorf("the program %s is neither a name nor an absolute path", name)
		}
		return paths.Expand(name, o.Rules.Home, o.Rules.Home), nil
	}
	for _, dir := range searchPath {
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is in no folder of PATH that is out of a command's reach", name)
}

type boundedText []byte

func (t *boundedText) Write(data []byte) (int, error) {
	if len(*t)+len(data) > 2*maxValue {
		return 0, errors.New("it prints too much")
	}
	*t = append(*t, data...)
	return len(data), nil
}
