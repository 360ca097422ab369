package interpreter

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestShebangForms(t *testing.T) {
	for want, scripts := range map[string][]string{ // variables; command
		";/bin/sh":       {"#!/bin/sh", "#! /bin/sh \necho", "#!/bin/sh\r\n", "#!/bin/sh\recho\r", "\ufeff#!/bin/sh\n", "#!/bin/sh # why"},
		";/bin/sh|-e|-u": {"#!/bin/sh -e\t-u\r\n"},
		";python3":       {"#!/usr/bin/env python3\r\n", "#!/bin/env -- python3", "#!env python3"},
		";python3|-u":    {"#!/usr/bin/env python3 -u", "#!/usr/bin/env -S python3 -u", "#!/usr/bin/env -Spython3 -u", "#!/usr/bin/env --split-string=python3 -u"},
		"A=b c;node|B=1": {`#!/usr/bin/env -S A="b c" node 'B=1'`},
		";": {
			"", "#!", "echo\n#!/bin/sh", " #!/bin/sh", "#!/usr/bin/env", "#!/usr/bin/env A=1", "#!/usr/bin/env -i sh", "#!/usr/bin/env -u A sh",
			"#!/usr/bin/env -S ${HOME}/sh", "#!/bin/sh 'open", "#!/bin/sh\x00", "#!/bin/sh " + strings.Repeat("x", maxShebang),
		},
	} {
		for _, script := range scripts {
			s := parseShebang(script)
			if got := strings.Join(s.env, "|") + ";" + strings.Join(s.command, "|"); got != want {
				t.Errorf("%.80q: got %q, want %q", script, got, want)
			}
		}
	}
}

func TestAShebangGivesBackItsWords(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		draw := func(pattern string) string { return rapid.StringMatching(pattern).Draw(t, pattern) }
		env := rapid.SliceOfN(rapid.StringMatching(`[A-Z]{1,3}=[a-z =]{0,4}`), 0, 2).Draw(t, "env")
		command := append([]string{draw(`(/bin/)?py[a-z3.]{0,4}`)}, rapid.SliceOfN(rapid.StringMatching(`[-a-zS=#;é $]{0,6}`), 0, 4).Draw(t, "args")...)
		line := draw("\ufeff?#! ?")
		if len(env) > 0 || rapid.Bool().Draw(t, "through env") {
			line += draw(`/usr/bin/env( -S)? `)
		}
		for _, word := range slices.Concat(env, command) {
			quote := draw(`["']?`)
			if quote == "" && (word == "" || strings.ContainsAny(word, " #")) {
				quote = "'"
			}
			line += quote + word + quote + draw(`[ \t]{1,2}`)
		}
		if s := parseShebang(line + draw(`\r?\n`) + rapid.String().Draw(t, "rest")); !slices.Equal(s.env, env) || !slices.Equal(s.command, command) {
			t.Fatalf("%q: got %q", line, s)
		}
	})
}
