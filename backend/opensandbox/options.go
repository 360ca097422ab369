package opensandbox

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// Options say where and how commands run. Only URL is needed.
type Options struct {
	// URL is the server's, such as http://localhost:8080.
	URL    string
	APIKey string
	// Image needs sh and GNU's tools. Default: python:3.12-slim.
	Image string
	// WorkDir is the container's folder for the workspace and the skill. It
	// cannot be under /tmp. Default: /var/tmp/cordon, which any user can make.
	WorkDir string
	// Env has variables for every command, as in [cordon.Command.Env].
	Env []string
	// Timeout bounds every run, and a policy can only shorten it. Default: 10
	// minutes, or half of Lifetime if that is less.
	Timeout time.Duration
	// Lifetime is when the server ends a sandbox by itself. It must be above
	// Timeout. Default: 20 minutes above.
	Lifetime time.Duration
	// Reuse keeps one sandbox, in which runs take turns.
	Reuse bool
}

func (o Options) withDefaults() Options {
	const timeout = 10 * time.Minute
	o.URL = strings.TrimSuffix(strings.TrimRight(o.URL, "/"), "/v1")
	o.Image, o.WorkDir = cmp.Or(o.Image, "python:3.12-slim"), path.Clean(cmp.Or(o.WorkDir, "/var/tmp/cordon"))
	o.Env = environ.Build(account.Process().Environ(), nil, o.Env)
	o.Timeout = cmp.Or(o.Timeout, min(o.Lifetime/2, timeout), timeout)
	o.Lifetime = cmp.Or(o.Lifetime, o.Timeout+2*timeout)
	return o
}

// check quotes neither the URL nor a variable, as either may hold a secret.
func (o Options) check() error {
	bad := func(key, fix, format string, args ...any) error {
		return cordon.GatePolicy.Refuse("set "+key+" under [opensandbox] to "+fix,
			"the opensandbox backend's %s %s", key, fmt.Sprintf(format, args...))
	}
	const address, folder = "the server's address, such as http://localhost:8080", "a folder such as /workspace"
	switch {
	case o.URL == "":
		return bad("url", address, "is not set")
	case !isServerURL(o.URL):
		return bad("url", address, "is not an http or https address with no user and no query")
	case strings.ContainsFunc(o.APIKey, unicode.IsControl):
		return bad("api_key_file", "a file with only the key", "holds a line break or another control character")
	case !isWorkDir(o.WorkDir):
		return bad("work_dir", folder, "%.200q is not an absolute path below / with no $ in it", o.WorkDir)
	case paths.Within(o.WorkDir, "/tmp"):
		return bad("work_dir", folder, "%.200q is under /tmp, which commands and the daemon use as their own", o.WorkDir)
	case slices.ContainsFunc(o.Env, malformed):
		return bad("env", "a list of NAME or NAME=VALUE", "has a variable with no name or with a NUL byte")
	case o.Timeout <= 0:
		return bad("timeout", "a time such as 10m", "is not above zero")
	case o.Lifetime <= o.Timeout:
		return bad("lifetime", "a longer time", "of %v is not above its timeout of %v", o.Lifetime, o.Timeout)
	}
	return nil
}

func isServerURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return false
	}
	return u.Hostname() != "" && u.User == nil && !strings.ContainsAny(text, "?#")
}

func isWorkDir(dir string) bool {
	if !path.IsAbs(dir) || dir == "/" {
		return false
	}
	// The daemon expands environment variables in the paths that it is given.
	return !strings.ContainsAny(dir, "$\x00") && utf8.ValidString(dir)
}

func malformed(variable string) bool {
	return strings.IndexByte(variable, '=') < 1 || strings.ContainsRune(variable, 0)
}

// holdsKey takes a short key, which any text could hold by chance, only as a whole.
func (o Options) holdsKey(text string) bool {
	if len(o.APIKey) >= 12 {
		return strings.Contains(text, o.APIKey)
	}
	return o.APIKey != "" && text == o.APIKey
}
