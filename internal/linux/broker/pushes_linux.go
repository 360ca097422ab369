package broker

import (
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// needsToReach adds the repository to the host if git is about to push, so that one approval does for both.
// The arguments only shape what a person is asked.
func (n *network) needsToReach(r *request, to hosts.Target) []access.Need {
	needs := []access.Need{needHost(to)}
	url := pushedTo(r.Caller())
	if url == "" || n.pushRule == nil {
		return needs
	}
	if rule := n.pushRule(url, to); rule != "" {
		needs = append(needs, access.Need{Op: cordon.OpRequest, Path: rule})
	}
	return needs
}

// pushedTo returns the URL, if the caller is the helper through which git pushes over HTTP.
func pushedTo(caller notify.Thread) string {
	if !strings.HasPrefix(caller.Executable(), "git-remote-http") {
		return ""
	}
	args, git := caller.Arguments(), caller.Parent()
	if strings.HasPrefix(gitCommand(git), "remote-") {
		git = git.Parent()
	}
	if len(args) == 0 || gitCommand(git) != "push" {
		return ""
	}
	return args[len(args)-1]
}
