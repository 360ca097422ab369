package access

import (
	"bytes"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/homescan"
	"github.com/cordon-run/cordon/internal/policy/mask"
)

// nearby has the secrets of the projects beside a workspace, and beside its repository.
type nearby struct {
	// envFiles are hidden, and gitConfigs masked.
	envFiles, gitConfigs []string
}

func (c *compiler) searchesBeside(policy cordon.Policy) bool {
	return !c.scratch && c.reaches(policy, paths.Parent(c.rules.Workspace))
}

func secretsNear(workspace string, repo *gitrepo.Repo, homes []string) (near nearby) {
	projects := []string{workspace}
	if repo != nil && repo.Top != workspace {
		projects = append(projects, repo.Top)
	}
	for _, project := range projects {
		// What lies in /tmp is no project, and there can be a great deal of it.
		if paths.Parent(project) == TempDir {
			continue
		}
		envFiles, gitConfigs := homescan.Beside(project, homes)
		near.envFiles = append(near.envFiles, envFiles...)
		near.gitConfigs = append(near.gitConfigs, withSecrets(gitConfigs)...)
	}
	staged := func(string) bool { return false }
	if repo != nil {
		staged = repo.Staged()
	}
	near.envFiles = slices.DeleteFunc(near.envFiles, func(path string) bool {
		path = paths.Canonical(path)
		// Git shows what is staged anyway, and `git status` would be denied the file.
		return paths.Within(path, workspace) || staged(path)
	})
	return near
}

// withSecrets keeps the git configs that masking would change, or cannot parse.
func withSecrets(configs []string) []string {
	return slices.DeleteFunc(configs, func(path string) bool {
		original, masked, _ := readMasked(paths.Canonical(path), mask.Git)
		return bytes.Equal(original, masked)
	})
}

// secretsLeftBehind returns what is hidden or masked only for the place of the policy's workspace,
// and would become readable if the command worked in another.
func secretsLeftBehind(p cordon.Policy, other string) []string {
	if p.Files.ReadScope != cordon.ReadAll || p.Workspace == other {
		return nil
	}
	homes := paths.Homes()
	repo := gitrepo.Find(p.Workspace, homes[0])
	near := secretsNear(p.Workspace, repo, homes)
	configs := near.gitConfigs
	if repo != nil {
		configs = append(configs, withSecrets(repo.Configs(homes[0]))...)
	}
	// The other workspace's own are masked there, and git needs them.
	otherRepo := gitrepo.Find(other, homes[0])
	if otherRepo != nil {
		own := otherRepo.Configs(homes[0])
		configs = slices.DeleteFunc(configs, func(path string) bool { return slices.Contains(own, path) })
	}
	return append(near.envFiles, configs...)
}
