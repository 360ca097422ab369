package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func (w *world) skill(name string) string {
	dir := w.Dir + "/team/" + name
	w.Write(dir+"/SKILL.md", "---\nname: "+name+"\ndescription: All about "+name+"\n---\nFollow these steps.\n")
	w.Write(dir+"/scripts/show.sh", `printf '[%s]' "$@"`)
	w.Write(dir+"/scripts/write.sh", appends)
	return dir
}

func TestSkillsAreReadWithoutWhatIsHidden(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dir, long := w.skill("demo"), strings.Repeat("añ€😀", 20)
	w.skill("private")
	w.Write(dir+"/long.md", long)
	w.Write(dir+"/blob", "\xff\x00")
	w.Write(dir+"/secret.txt", fixture.FakeKey)
	w.Write(dir+"/.git/config", "not hashed")
	w.Sh("cd " + dir + "; ln -s ~/.ssh/id key; ln -s secret.txt alias")
	c := w.connect(usual, nil, "--skills", w.Dir+"/team")
	read := func(path string) args { return args{"skill": "demo", "path": path} }
	contains(t, c.call("list_skills", nil).raw, "All about demo", "All about private")
	contains(t, c.call("load_skill", args{"skill": "demo"}).raw, "Follow these steps.", "scripts/show.sh", "secret.txt")
	contains(t, c.call("read_skill_resource", read("alias")).text, fixture.FakeKey)
	contains(t, c.call("read_skill_resource", read("blob")).raw, `"content":"/wA="`, "base64")

	whole := ""
	for offset := 0; whole == "" || offset != 0; {
		page := c.call("read_skill_resource", args{"skill": "demo", "path": "long.md", "offset": offset, "max_bytes": 3 + offset%40})
		whole, offset = whole+page.Content, page.NextOffset
	}
	check(t, whole == long, whole)
	c.refused(cordon.GateArguments, "read_skill_resource", args{"skill": "demo", "path": "long.md", "offset": 9999})

	w.configure("files.hide = ['~/team/demo/secret.txt', '~/team/private']")
	for _, path := range []string{"secret.txt", "alias", "key", ".git/config", "../private/SKILL.md", dir + "/long.md", "/long.md", "scripts", ""} {
		c.refused(cordon.GateArguments, "read_skill_resource", read(path))
	}
	c.refused(cordon.GateArguments, "load_skill", args{"skill": "private"})
	seen := c.call("list_skills", nil).raw + c.call("load_skill", args{"skill": "demo"}).raw
	check(t, !strings.Contains(seen, "private") && !strings.Contains(seen, "secret"), seen)

	w.cordon("skill", "put", w.skill("kept"))
	w.Sh("rm -r ~/team/kept")
	contains(t, c.call("read_skill_resource", args{"skill": "kept", "path": "scripts/write.sh"}).Content, appends)
}

func TestScripts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dir := w.skill("demo")
	c := w.connect(usual, asking(func(context.Context, *sdk.ElicitParams) *sdk.ElicitResult { return yes }), "--skills", dir)
	call := func(script, arguments string) args {
		return args{"skill": "demo", "script": script, "args": json.RawMessage(arguments)}
	}
	contains(t, c.refused(cordon.GateGrant, "run_skill_script", call("show.sh", "null")).text, "cordon skill grant demo")
	w.cordon("skill", "grant", "demo", "--skills", dir, "--yes")
	for arguments, want := range map[string]string{
		`["a b", "$(id)", 2]`:                                "[a b][$(id)][2]",
		`{"z": 1.50, "a": 12345678901234567890, "on": true}`: "[--z][1.50][--a][12345678901234567890][--on]",
		`"{\"z\": \"<\"}"`:                                   "[--z][<]",
	} {
		a := c.call("run_skill_script", call("show.sh", arguments))
		check(t, a.Stdout == want, a.raw)
	}
	for _, bad := range []args{call("show.sh", "5"), call("show.sh", `"words"`), call("none.sh", "[]"), {"skill": "none", "script": "show.sh"}, {"skill": "demo", "script": "show.sh", "dir": w.Out}} {
		c.refused(cordon.GateArguments, "run_skill_script", bad)
	}
	denied := c.call("run_skill_script", call("write.sh", "[]"))
	w.holds("$OUT/f", "")
	c.call("request_elevation", elevation(denied.ID))
	w.holds("$OUT/f", "ran\n")

	started := c.call("run_skill_script", args{"skill": "demo", "script": "show.sh", "args": []string{"later"}, "background": true})
	check(t, c.ended(started.ID).Ended.Stdout == "[later]", "in the background")
	w.Write(dir+"/scripts/show.sh", "echo changed")
	c.refused(cordon.GateGrant, "run_skill_script", call("show.sh", "[]"))
}
