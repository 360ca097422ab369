package opensandbox

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// A script does a file route's work inside the sandbox. So it means by a path what a
// command does, reaches no more than one, whatever links there are, and is on record as a run.
type script struct {
	// name labels it in the record. Whatever a client sent is in args, never in text.
	name, text string
	args       []string
	stdin      io.Reader
	stdout     io.Writer
	// most bounds its output. Zero is maxInMemory.
	most int64
}

const (
	// maxInMemory bounds a listing, and a file whose text is replaced.
	maxInMemory = 16 << 20
	// maxPaths bounds those of one request.
	maxPaths      = 1000
	scriptTimeout = 2 * time.Minute
)

func (c *call) do(s script) error {
	policy, most := c.box.policy, cmp.Or(s.most, maxInMemory)
	limits := &policy.Limits
	limits.Timeout = min(limits.Timeout, scriptTimeout)
	limits.MaxTotalOutput = min(cmp.Or(limits.MaxTotalOutput, most), most)
	// Enough for an error, and the record is no place for files.
	limits.MaxOutput = min(cmp.Or(limits.MaxOutput, 1<<10), 1<<10)
	policy.Ask = false
	j, err := c.submit(cordon.Command{
		Args:   slices.Concat([]string{"/bin/sh", "-ec", s.text, s.name}, s.args),
		Stdin:  s.stdin,
		Stdout: s.stdout,
		// Not the sandbox's variables, which could change what the tools do and say.
		Env: []string{"PATH=/usr/bin:/bin", "LC_ALL=C"},
	}, policy, false)
	if err != nil {
		return err
	}
	defer context.AfterFunc(c.ctx, j.Cancel)()
	result, err := j.outcome()
	switch {
	case err != nil:
		return err
	case result.Limit == cordon.LimitOutput:
		return tooLarge("the answer is over %s; ask for less", textfmt.Size(limits.MaxTotalOutput))
	case result.Status == cordon.StatusExited && result.ExitCode == 0 && len(result.SetAside) == 0:
		return nil
	}
	return failureOf(result)
}

// failureOf picks a status by what the tools printed in the C locale, as a script gives no errno.
func failureOf(result *cordon.Result) error {
	said := strings.TrimSpace(result.Stderr + strings.Join(notices(result), "\n"))
	switch {
	case result.Restricted || len(result.SetAside) > 0:
		return denied("%s", said)
	case result.Status != cordon.StatusExited:
		return problem{http.StatusInternalServerError, "RUNTIME_ERROR", said}
	case strings.Contains(said, "No such file"):
		return problem{http.StatusNotFound, "FILE_NOT_FOUND", said}
	case strings.Contains(said, "Read-only file system") || strings.Contains(said, "Permission denied"):
		return problem{
			http.StatusForbidden,
			"PERMISSION_DENIED",
			said + " (a sandbox's own folders are its workspace and /tmp)",
		}
	}
	return problem{http.StatusBadRequest, "FILE_ERROR", said}
}

// path returns an absolute one, which no tool takes for an option.
// It is not cleaned, as only the sandbox knows its links.
func (b *box) path(name string) (string, error) {
	if name == "" || len(name) > 4096 || strings.ContainsRune(name, 0) {
		return "", invalid("%.200q is not a path", name)
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = cmp.Or(b.env["HOME"], "/tmp") + name[1:]
	}
	if !strings.HasPrefix(name, "/") {
		name = b.root + "/" + name
	}
	return name, nil
}

func (b *box) paths(names []string) (all []string, err error) {
	if len(names) > maxPaths {
		return nil, invalid("a request can have %d paths", maxPaths)
	}
	all = make([]string, len(names))
	for i, name := range names {
		all[i], err = b.path(name)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
