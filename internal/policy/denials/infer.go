// Package denials finds denied writes in a command's output, for a backend that cannot observe them.
//
// The output is the command's word, so a path counts only if the policy does stop writing there.
package denials

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// How many paths are looked at, and how many denials a result lists.
const (
	maxPaths   = 1000
	maxDenials = 100
)

var patterns = sync.OnceValues(func() (complaint, path *regexp.Regexp) {
	return regexp.MustCompile(`(?i)access (is )?denied|access to the path .* is denied|permission denied|\bEPERM\b|\bEACCES\b|os error 5\)`),
		regexp.MustCompile(strings.Join([]string{
			`\B'([^']+)'`, `"([^"]+)"`, "`([^`']+)[`']",
			`\b(?:open|mkdir|remove) ((?:[A-Za-z]:)?[^:'"]+): `, // as Go says it
			`\b([A-Za-z]:[\\/][^:'"*?<>|]*)`,
		}, "|"))
})

// mentioned returns the paths on the lines that complain of access.
func mentioned(output string) (found []string) {
	complaint, path := patterns()
	for line := range strings.Lines(output) {
		if len(line) > 8<<10 || !complaint.MatchString(line) {
			continue
		}
		for _, match := range path.FindAllStringSubmatch(line, -1) {
			name := strings.TrimRight(strings.Join(match[1:], ""), ". \r\n")
			name, _, _ = strings.Cut(name, " - ")
			// Python doubles each backslash. Two at the start are a share's.
			if name = strings.TrimPrefix(name, `\\?\`); !strings.HasPrefix(name, `\\`) {
				name = strings.ReplaceAll(name, `\\`, `\`)
			}
			if access.CheckPath(name) == nil && name[0] != '~' && len(found) < maxPaths {
				found = append(found, name)
			}
		}
	}
	return found
}

// Infer adds to a result the writes that its output says were stopped, and those
// in known, and proposes a grant of places that exist. Relative paths start at dir.
func Infer(result *cordon.Result, rules *access.Rules, dir, program string, known []string) {
	var needs []access.Need
	for _, name := range slices.Concat(known, mentioned(result.Stderr+"\n"+result.Stdout)) {
		target := paths.Canonical(paths.Expand(name, rules.Home, dir))
		v := rules.At(target)
		if v.Write || !paths.Local(target) || !paths.IsDir(paths.Parent(target)) || rules.Ignored(cordon.OpWrite, target, program) {
			continue
		}
		same := func(d cordon.Denial) bool { return paths.Key(d.Target) == paths.Key(target) }
		if i := slices.IndexFunc(result.Denials, same); i >= 0 {
			result.Denials[i].Count++
		} else if len(result.Denials) == maxDenials {
			result.DenialsOmitted++
		} else {
			result.Denials = append(result.Denials, cordon.Denial{
				Op: cordon.OpWrite, Target: target, Rule: v.WriteRule(), Program: program, Count: 1, Evidence: cordon.EvidenceInferred,
			})
			// A name that is not there can be opened only by way of its folder.
			needs = append(needs, access.Need{Op: cordon.OpWrite, Path: target, Passing: !paths.Exists(target)})
		}
	}
	result.Restricted, result.Elevation = len(result.Denials) > 0, rules.Propose(needs)
}
