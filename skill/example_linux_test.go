package skill_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/setup"
	"github.com/cordon-run/cordon/skill"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	const dir = ".agents/skills/greet"
	check(errors.Join(
		os.MkdirAll(dir+"/scripts", 0o755),
		os.WriteFile(dir+"/SKILL.md", []byte("---\nname: greet\ndescription: Says hello.\n---\n"), 0o644),
		os.WriteFile(dir+"/scripts/hello.sh", []byte("echo hello $1\n"), 0o644),
	))

	ctx := context.Background()
	s, err := setup.Load(ctx, setup.Options{})
	check(err)
	defer s.Close()
	skills, err := skill.Discover(ctx, s.Skills)
	check(err)

	// No script runs until a person has reviewed the skill and granted it.
	contents, err := skills.Open(ctx, "greet")
	check(err)
	grant, err := contents.Review(ctx, s.Runner, "", s.Policy)
	check(err)
	grant.By = "me"
	_, err = s.Runner.GrantSkill(ctx, grant)
	check(err)

	script := runner.Script{Skill: "greet", Path: "hello.sh"}
	fmt.Println(skill.Render(skills.Run(ctx, s.Runner, script, cordon.Command{Args: []string{"world"}}, s.Policy)))
	// Output: hello world
}
