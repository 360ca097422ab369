package guard

import (
	"testing"

	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestWithNoMountsWhatIsChangedInAProtectedPlaceIsSetAside(t *testing.T) {
	for _, c := range [][3]string{ // the user's change, the command's, what then holds
		{"", "echo planted >.envrc", "grep -x mine .envrc; grep planted .envrc.set-aside-*"},
		{"", "echo planted >.vscode/new; echo planted >.vscode/a", "test ! -e .vscode/new -a ! -e .vscode/a"},
		{"", "echo planted >.git/hooks/pre-commit", "test ! -e .git/hooks/pre-commit"},
		{"", "git config core.pager planted", "test -z $(git config core.pager); git config core.bare"},
		{"", "mv .vscode other; ln -s other .vscode", "test ! -L .vscode"},
		{"", "ln .envrc second", "test $(stat -c %h .envrc) = 1"},
		{"", "git config user.name Other; touch .envrc", "git config --local user.name; test -z $(find . -name '*set-aside*')"},
		{"echo theirs | tee .envrc .vscode/b", "", "grep theirs .envrc .vscode/b"},
	} {
		home := fixture.New(t).Repo()
		home.Sh("mkdir .vscode; echo mine | tee .envrc .vscode/a; touch -d @0 .envrc .vscode/a")
		rules, err := access.Compile(home.Policy(), nil)
		fixture.Must(t, err)
		rules, err = rules.Unmounted()
		fixture.Must(t, err)
		g := New(rules, func() {})
		g.Unmounted()
		home.Sh(c[0])
		g.Arm()
		home.Sh(c[1])
		g.Sweep()
		home.Sh(c[2])
	}
}
