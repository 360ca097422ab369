package boundary

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/fuse"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// planTripwires adds tripwires to a plan in which the listener would see reads, if they can report the same denials.
func (t *namespaces) planTripwires(plan *initproc.Plan, baseline []seccomp.Rule) {
	if t.spec.NoTripwires || t.filteredScope() < notify.Reads || fuse.Check() != nil {
		return
	}
	gates, ok := gatesOf(t.rules)
	if !ok || suitsListener(t.spec.Command, t.rules) {
		return
	}
	// The broker answers git's stat of such a file, which no cover can.
	if len(t.rules.HiddenTracked()) > 0 {
		return
	}
	plan.Mounts.Gates = gates
	for _, node := range t.rules.Nodes {
		if !node.Read && t.rules.IsMasked(node.Path) {
			plan.Mounts.Masked = append(plan.Mounts.Masked, node.Path)
		}
	}
	observed := notify.FilterBesideTripwires(t.filteredScope(), t.tripwiresShare())
	plan.Tripwires.Filter = seccomp.Compile(slices.Concat(baseline, observed))
	plan.Tripwires.Reads = notify.ReadCalls()
}

// tripwiresShare leaves the opens of cp -r and git to them, unless the broker is likely to be needed for one.
func (t *namespaces) tripwiresShare() notify.Share {
	rules := t.rules
	if t.spread.Partial() || t.hasEntryGrants() || slices.ContainsFunc(rules.Nodes, t.onlyCoverHides) {
		return notify.Lookups
	}
	// What lies around the workspace can be replaced during the run, and then has no Landlock rule.
	if rules.Repo != nil && rules.Repo.Top != rules.Workspace || namesOutside(wordsOf(t.spec.Command.Args), rules) {
		return notify.Lookups
	}
	return notify.Copies
}

// onlyCoverHides reports whether a node is a hidden file that Landlock cannot guard, and whose cover the host can drop.
func (t *namespaces) onlyCoverHides(node access.Node) bool {
	return !node.Read && node.Outer.WritesHost() && !t.absent(node)
}

// gatesOf returns the private directories that stand in for the host's.
// It fails unless each is in the root, and the command starts outside them.
func gatesOf(rules *access.Rules) (gates []string, ok bool) {
	for _, node := range rules.Nodes {
		standsIn := node.Store == access.Private && node.Path != "/proc" && node.Path != access.WorkspaceAlias
		if !standsIn || paths.WithinAny(node.Path, gates) {
			continue
		}
		if paths.Parent(node.Path) != "/" {
			return nil, false
		}
		gates = append(gates, node.Path)
	}
	return gates, !paths.WithinAny(rules.Workspace, gates)
}

// suitsListener guesses from a command's words whether it is better off without tripwires.
// The guess never decides what is readable.
func suitsListener(cmd cordon.Command, rules *access.Rules) bool {
	words := wordsOf(cmd.Args)
	// With them each directory in the root is a mount, and the root does not follow the host's.
	if slices.Contains(words, "/") {
		return true
	}
	// A gate costs several times as much as the listener, and some test suites make millions of calls in /tmp.
	if runsTests(words) {
		return true
	}
	// Behind a gate the tracer would have to stand in, which is slow. In a cover, a grant in place would not reach it.
	variables := strings.NewReplacer("$HOME", rules.Home, "$TMPDIR", access.TempDir)
	for i := 1; i < len(words); i++ {
		if !slices.Contains([]string{"cd", "pushd", "-C"}, words[i-1]) {
			continue
		}
		dir := paths.Expand(variables.Replace(words[i]), rules.Home, cmd.Dir)
		if !rules.At(dir).ShowsHost() {
			return true
		}
	}
	return false
}

var (
	testRunners = []string{
		"pytest", "unittest", "tox", "nox", "jest", "vitest", "mocha", "ctest", "nextest", "gotestsum", "rspec", "phpunit",
	}
	// buildTools run tests when given the word "test", which by itself is the shell's.
	buildTools = []string{
		"go", "cargo", "npm", "pnpm", "yarn", "bun", "deno", "make", "just", "mvn", "mvnw", "gradle", "gradlew", "dotnet",
	}
)

func runsTests(words []string) bool {
	afterTool := false
	for _, word := range words {
		name := path.Base(word)
		if slices.Contains(testRunners, name) || afterTool && word == "test" {
			return true
		}
		// Options may come in between, as in `npm run -s test`.
		staysAfterTool := afterTool && (word == "run" || strings.HasPrefix(word, "-"))
		afterTool = staysAfterTool || slices.Contains(buildTools, name)
	}
	return false
}
