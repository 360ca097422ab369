package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

type replayFlags struct {
	policyFlags
	env   []string
	input string
}

func (a *app) replayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay RUN|FILE",
		Short: "Run a recorded command again; exit 1 if status, output or denials differ",
		Long: `Run a recorded command again, and compare its status, output and denials.

The command really runs, with the recorded policy, folder, input and environment. Secrets come
from your environment by name. What an approval added to the first run is not added again.

An exported FILE runs in this workspace, and gets no more than the policy here and these flags
allow. With --policy the command runs under that policy in place of the recorded one.`,
		Example: `  cordon replay k3v9
  cordon replay k3v9 --policy stricter.toml
  cordon export k3v9 -o build.json && cordon replay build.json --env NPM_TOKEN`,
		Args:              takes(1, "the id of one run, or an exported file"),
		ValidArgsFunction: a.completeRuns(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			comparison, err := a.replay(cmd, &f, args[0])
			if err != nil {
				return err
			}
			if !comparison.Match {
				a.status = 1
			}
			return a.print(comparison, func(w io.Writer) { describeComparison(w, comparison) })
		},
	}
	f.add(cmd)
	cmd.Flags().Lookup("policy").Usage = "a TOML `FILE` to apply over your own config, in place of the recorded policy"
	cmd.Flags().StringArrayVar(&f.env, "env", nil, envHelp)
	cmd.Flags().StringVar(&f.input, "input", "", "a `FILE` to stand in for the recorded input")
	return cmd
}

func (a *app) replay(cmd *cobra.Command, f *replayFlags, what string) (*runner.Comparison, error) {
	p := runner.Replay{Instead: f.file != "", Env: f.env}
	open := func(path string) (*os.File, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, usage(cmd, "%v", err)
		}
		return file, nil
	}
	// An id wins over a file of that name, which a command could have made.
	_, unknown := a.trail().Run(cmd.Context(), what)
	switch {
	case unknown != nil && (strings.ContainsAny(what, "./") || paths.Exists(what)):
		file, err := open(what)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		// Here, where a signal still ends a read that hangs.
		data, err := io.ReadAll(io.LimitReader(file, 33<<20))
		if err != nil {
			return nil, usage(cmd, "%v", err)
		}
		p.File = bytes.NewReader(data)
	case f.workspace != "":
		return nil, usage(cmd, "a recorded run is replayed in its own workspace; export it to replay it in another")
	case !p.Instead && f.changesPolicy():
		return nil, usage(cmd,
			"a recorded run is replayed with its own policy; these flags go with --policy or an exported file")
	default:
		p.Run = what
	}
	if f.input != "" {
		file, err := open(f.input)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		p.Stdin = file
	}
	c, err := a.loadFor(cmd.Context(), p.Run, &f.policyFlags)
	if err != nil {
		return nil, err
	}
	s := newSession(true)
	p.Policy, p.Signals = c.Policy, s.streams.Signals
	return a.runner(c, s).Replay(cmd.Context(), p)
}

// changesPolicy reports whether a flag sets more than the backend.
func (f *replayFlags) changesPolicy() bool {
	return slices.ContainsFunc(f.keyed, func(flag *keyFlag) bool { return len(flag.Values) > 0 && flag.Key != "backend" })
}

func describeComparison(w io.Writer, c *runner.Comparison) {
	verdict := paint(os.Stdout, green, "same")
	if !c.Match {
		verdict = paint(os.Stdout, red, "different")
	}
	fmt.Fprintf(w, "%s: run %s, replayed as %s\n", verdict, textfmt.Word(c.Run), c.Result.ID)
	for _, field := range []string{"status", "stdout", "stderr", "denials"} {
		var lines []string
		for _, d := range c.Differences {
			switch {
			case d.Field != field:
			case d.Recorded == "":
				lines = append(lines, "now blocked: "+textfmt.Line(d.Replayed))
			case d.Replayed == "":
				lines = append(lines, "no longer blocked: "+textfmt.Line(d.Recorded))
			default:
				lines = append(lines, "was "+textfmt.Line(d.Recorded), "now "+textfmt.Line(d.Replayed))
			}
		}
		if slices.Contains(c.Uncompared, field) {
			lines = []string{"not compared"}
		} else if len(lines) == 0 {
			lines = []string{"no difference"}
		}
		rows(w, "  "+field, lines...)
	}
	for _, note := range c.Notes {
		rows(w, "  note", textfmt.Line(note))
	}
}

func (a *app) exportRunCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:               "export RUN",
		Short:             "Write a run as a file that can be replayed on another machine",
		Example:           "  cordon export k3v9 -o build.json\n  cordon replay build.json",
		Args:              takes(1, "the id of one run"),
		ValidArgsFunction: a.completeRuns(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			var export bytes.Buffer
			if err := a.runner(nil, nil).Export(cmd.Context(), args[0], &export); err != nil {
				return err
			}
			if path == "" {
				return writeIndented(os.Stdout, json.RawMessage(export.Bytes()), "  ")
			}
			file, err := openResultFile(path, paths.Canonical("."))
			if err == nil {
				file.indent = "  "
				err = file.write(json.RawMessage(export.Bytes()))
			}
			if err != nil {
				return cordon.GateArguments.Refuse("name a file in a folder that you can write to", "--output: %v", err)
			}
			return a.print(map[string]string{"path": path}, func(io.Writer) {})
		},
	}
	cmd.Flags().StringVarP(&path, "output", "o", "", "write to `FILE` in place of standard output")
	return cmd
}
