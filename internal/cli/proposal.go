package cli

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/display"
	"github.com/cordon-run/cordon/internal/environ"
	"github.com/cordon-run/cordon/runner"
)

// grave reports whether an exception to this rule deserves a second look.
func grave(rule string) bool {
	return rule == access.RuleHidden || rule == access.RuleProtected || rule == access.RuleSocket
}

// grantLines marks the grave ones and puts them last, where they stay on the screen.
func grantLines(grant cordon.Grant, lifts map[string]string) []string {
	var plain, marked []string
	for i, list := range [][]string{grant.Read, grant.Write, grant.Hosts, grant.Sockets} {
		op := []cordon.Op{cordon.OpRead, cordon.OpWrite, cordon.OpConnect, cordon.OpSocket}[i]
		for _, target := range list {
			line := fmt.Sprint(op, " ", display.Word(target))
			if info, err := os.Lstat(target); err == nil && info.IsDir() {
				line += " and all in it"
			} else if err != nil && op == cordon.OpWrite && lifts != nil {
				line += ", a new file or folder"
			}
			if grave(lifts[target]) {
				marked = append(marked, line+" ("+strings.ToUpper(lifts[target])+")")
			} else {
				plain = append(plain, line)
			}
		}
	}
	return append(plain, marked...)
}

// describeProposal shows all of the command and all of the grant. The grant
// comes last, so that a long command cannot push it off the screen.
func describeProposal(p runner.Proposal) {
	notice("run %s was blocked", p.Before.ID)
	w := newTable(os.Stderr)
	rows(w, "  command", display.Words(p.Command.Args))
	rows(w, "  in", display.Word(p.Command.Dir))
	var env []string
	for _, entry := range p.Command.Env {
		if name, _, _ := strings.Cut(entry, "="); environ.SecretName(name) {
			entry = name
		}
		env = append(env, display.Word(entry))
	}
	rows(w, "  with", env...)
	ungranted := func(list []string) []string {
		return slices.DeleteFunc(list, func(path string) bool { return p.Lifts[path] != "" })
	}
	rows(w, "  policy allows", grantLines(cordon.Grant{
		Read: ungranted(p.Policy.Files.Read), Write: ungranted(p.Policy.Files.Write), Sockets: ungranted(p.Policy.Network.Sockets),
	}, nil)...)
	rows(w, "  blocked", some(denialLines(p.Before.Denials), 5, p.Before.DenialsOmitted)...)
	changed := some(words(p.Before.Changed), 10, p.Before.ChangedOmitted)
	if slices.Contains(p.Before.Enforcement.Missing, "changed") {
		changed = []string{"not known, as the run was not observed"}
	} else if len(changed) == 0 {
		changed = []string{"nothing"}
	}
	rows(w, "  already changed", changed...)
	for i, line := range grantLines(p.Grant, p.Lifts) {
		rows(w, []string{"  grant", ""}[min(i, 1)], paint(os.Stderr, bold, line))
	}
	_ = w.Flush()
}

// question counts the grants, as there may be more than the screen shows.
func question(p runner.Proposal) string {
	if len(p.Lifts) == 1 {
		return "Run it once more with this grant? [y/N] "
	}
	what, counts := fmt.Sprintf("these %d grants", len(p.Lifts)), map[string]int{}
	for _, rule := range p.Lifts {
		counts[rule]++
	}
	for _, rule := range slices.Sorted(maps.Keys(counts)) {
		if grave(rule) {
			what += fmt.Sprintf(", %d %s", counts[rule], strings.ToUpper(rule))
		}
	}
	return "Run it once more with " + what + "? [y/N] "
}
