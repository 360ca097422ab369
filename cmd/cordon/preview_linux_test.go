package main

import "testing"

func TestADiffAtATerminalIsColouredAndEscaped(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`cordon run --preview --result ~/r -c 'printf "b\033[2J\r\n" >a.txt' </dev/null; cordon diff $(jq -r .id ~/r)`)
	s.see("\x1b[31m-a", "\x1b[32m+b"+`\x1b[2J^M`, "ready> ")
}
