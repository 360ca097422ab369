package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

func (a *app) sandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Start, list and stop sandboxes that last across runs",
		Args:  cobra.NoArgs,
		Long: `Start, list and stop sandboxes that last across runs.

Runs in one share its /tmp, its loopback and what they leave running. Each still has its own
boundary, record and denials.`,
		Example: `  cordon sandbox start dev --publish 8000
  cordon run --in dev -c 'python3 -um http.server 8000 &'
  cordon run --in dev -- curl --retry 5 --retry-connrefused localhost:8000
  cordon sandbox stop dev`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usage(cmd, "choose start, list, logs, publish or stop")
		},
	}
	cmd.AddCommand(a.sandboxStartCommand(), a.sandboxListCommand(), a.sandboxLogsCommand())
	cmd.AddCommand(a.sandboxPublishCommand(), a.sandboxStopCommand())
	return cmd
}

func (a *app) sandboxStartCommand() *cobra.Command {
	var f policyFlags
	var publish []string
	var idle, lifetime string
	cmd := &cobra.Command{
		Use:   "start NAME",
		Short: "Start a sandbox for this workspace; its policy flags hold for every run in it",
		Example: `  cordon sandbox start dev
  cordon sandbox start web --publish 8080:3000 --allow-host @npm --idle 2h`,
		Args: takes(1, "a name for the sandbox"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			s := cordon.Sandbox{Name: args[0], Workspace: f.workspaceDir(), Notes: f.notes(), Resumable: true}
			s.Publish, err = parsePorts(cmd, publish)
			if err != nil {
				return err
			}
			s.Idle, err = positiveDuration(cmd, "--idle", idle)
			if err != nil {
				return err
			}
			s.Lifetime, err = positiveDuration(cmd, "--lifetime", lifetime)
			if err != nil {
				return err
			}
			c, err := a.load(cmd.Context(), &f)
			if err != nil {
				return err
			}
			s, err = a.runner(c, nil).StartSandbox(cmd.Context(), s)
			if err != nil {
				return err
			}
			return a.print(s, func(w io.Writer) {
				fmt.Fprintf(w, "started %s; to use it: cordon run --in %[1]s -- PROGRAM\n", s.Name)
				for _, port := range s.Publish {
					fmt.Fprintf(w, "its port %d is at 127.0.0.1:%d\n", port.Inside, port.Host)
				}
			})
		},
	}
	cmd.Flags().StringArrayVarP(&publish, "publish", "p", nil,
		"make a port answer on the host's loopback, as `[HOSTPORT:]PORT`; 0 is any free one; repeatable")
	cmd.Flags().StringVar(&idle, "idle", "30m",
		"end its processes after this `DURATION` with no run and no use of a published port")
	cmd.Flags().StringVar(&lifetime, "lifetime", "8h", "stop it after this `DURATION` in any case")
	f.add(cmd)
	return cmd
}

func positiveDuration(cmd *cobra.Command, flag, text string) (time.Duration, error) {
	span, err := textfmt.ParseDuration(text)
	if err != nil || span <= 0 {
		return 0, usage(cmd, "%s: %.80q is not a duration such as 30m or 2d", flag, text)
	}
	return span, nil
}

func parsePorts(cmd *cobra.Command, list []string) (ports []cordon.Port, err error) {
	for _, text := range list {
		host, inside, both := strings.Cut(text, ":")
		if !both {
			inside = host
		}
		h, hostErr := strconv.ParseUint(host, 10, 16)
		i, insideErr := strconv.ParseUint(inside, 10, 16)
		if hostErr != nil || insideErr != nil || i == 0 {
			return nil, usage(cmd, "%.80q is not PORT or HOSTPORT:PORT, with ports up to 65535", text)
		}
		ports = append(ports, cordon.Port{Inside: uint16(i), Host: uint16(h)})
	}
	return ports, nil
}

func (a *app) sandboxListCommand() *cobra.Command {
	var resting bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the sandboxes, and the runs that have processes in them",
		Example: "  cordon sandbox list --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := a.allSandboxes(cmd.Context())
			if err != nil {
				return err
			}
			all = slices.DeleteFunc(all, func(s listedSandbox) bool { return s.Resting && !resting })
			return a.print(all, func(w io.Writer) {
				if len(all) == 0 {
					fmt.Fprintln(w, "no sandbox is running")
					return
				}
				fmt.Fprintln(w, "NAME\tWORKSPACE\tUNTIL\tPUBLISHED\tRUNNING")
				for _, s := range all {
					var ports []string
					for _, port := range s.Publish {
						ports = append(ports, fmt.Sprintf("%d:%d", port.Host, port.Inside))
					}
					start := fmt.Sprintf("%s\t%s\t%s\t%s",
						s.Name, textfmt.Word(s.Workspace), localTime(s.Started.Add(s.Lifetime)), strings.Join(ports, " "))
					for _, line := range a.runningLines(cmd.Context(), s) {
						fmt.Fprintf(w, "%s\t%s\n", start, line)
						start = "\t\t\t"
					}
				}
			})
		},
	}
	cmd.Flags().BoolVar(&resting, "all", false, "also list those that were idle, and that their next run starts again")
	return cmd
}

func (a *app) runningLines(ctx context.Context, s listedSandbox) (lines []string) {
	if s.Resting {
		return []string{"resting"}
	}
	for _, id := range s.Runs {
		run, _ := a.trail().Run(ctx, id) // it may have been pruned
		lines = append(lines, textfmt.Line(id)+" "+brief(run))
	}
	if len(lines) == 0 {
		return []string{"nothing"}
	}
	return lines
}

func (a *app) sandboxPublishCommand() *cobra.Command {
	var f policyFlags
	cmd := &cobra.Command{
		Use:               "publish NAME [HOSTPORT:]PORT",
		Short:             "Make a port of a sandbox answer on the host's loopback",
		Example:           "  cordon sandbox publish dev 3000\n  cordon sandbox publish dev 0:5432",
		Args:              takes(2, "the name of a sandbox, and a port"),
		ValidArgsFunction: a.completeSandboxes,
		RunE: func(cmd *cobra.Command, args []string) error {
			ports, err := parsePorts(cmd, args[1:])
			if err != nil {
				return err
			}
			s, found := a.findSandbox(cmd.Context(), f.workspaceDir(), args[0])
			if !found {
				return noSandbox(args[0])
			}
			port, err := a.runner(nil, nil).PublishPort(cmd.Context(), idOf(s), ports[0])
			if err != nil {
				return err
			}
			return a.print(port, func(w io.Writer) { fmt.Fprintf(w, "its port %d is at 127.0.0.1:%d\n", port.Inside, port.Host) })
		},
	}
	f.addWorkspace(cmd)
	return cmd
}

func (a *app) sandboxStopCommand() *cobra.Command {
	var f policyFlags
	cmd := &cobra.Command{
		Use:               "stop NAME [RUN]",
		Short:             "End a sandbox and all in it, or only the processes of one run",
		Example:           "  cordon sandbox stop dev\n  cordon sandbox stop dev k3v9",
		Args:              nameAndRun,
		ValidArgsFunction: a.completeSandboxes,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 {
				return a.background(cmd, f.workspaceDir(), args, true)
			}
			id := args[0] // one that no longer answers is not listed
			if s, found := a.findSandbox(cmd.Context(), f.workspaceDir(), id); found {
				id = idOf(s)
			} else if a.isResumableElsewhere(id) {
				return noSandbox(id)
			}
			if err := a.runner(nil, nil).StopSandbox(cmd.Context(), id); err != nil {
				return err
			}
			return a.print(map[string]string{"stopped": args[0]}, func(w io.Writer) { fmt.Fprintf(w, "stopped %s\n", args[0]) })
		},
	}
	f.addWorkspace(cmd)
	return cmd
}

func (a *app) completeSandboxes(
	cmd *cobra.Command, args []string, _ string,
) (names []string, _ cobra.ShellCompDirective) {
	all, _ := a.runner(nil, nil).Sandboxes(cmd.Context())
	for _, s := range all {
		if len(args) == 0 || cmd.Name() == "run" {
			names = append(names, s.Name)
		} else if len(args) == 1 && args[0] == s.Name {
			names = slices.Concat(s.Runs, s.Ended)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func noSandbox(name string) error {
	const hint = "`cordon sandbox start NAME` starts one for this workspace; " +
		"`cordon sandbox list --all` lists them, and --workspace names another project's"
	return cordon.GateArguments.Refuse(hint, "no sandbox named %.80q is running", name)
}

// checkSandbox refuses an --in that enterSandbox did not find.
// A sandbox that came up a moment later would run the command without its flags.
func (f *runFlags) checkSandbox(cmd *cobra.Command) error {
	if cmd.Flags().Changed("in") && f.in == "" {
		return usage(cmd, "--in is empty")
	}
	if f.in != "" && f.entered == "" {
		return noSandbox(f.in)
	}
	if f.in != "" && f.entered != f.workspaceDir() {
		return cordon.GatePolicy.Refuse("start another sandbox for this one",
			"the sandbox %s is for the workspace %s, and not for %s", f.in, f.entered, f.workspaceDir())
	}
	return nil
}

// enterSandbox takes the workspace and the flags of the sandbox to run in.
func (a *app) enterSandbox(cmd *cobra.Command, f *runFlags) {
	if f.in == "" {
		return
	}
	if sandbox, found := a.findSandbox(cmd.Context(), f.workspaceDir(), f.in); found {
		f.inherit(sandbox)
		f.in, f.entered = sandbox.Name, sandbox.Workspace
	}
}
