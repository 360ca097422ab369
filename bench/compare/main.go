//go:build linux

// Compare measures Cordon against other sandboxes, and prints Markdown tables.
// scripts/compare starts it, and docs/internals/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	sections, peers                []string
	chart                          string
	starts, rounds, runs, fraction int
	pause                          time.Duration
}

var sections = map[string]func(*session, context.Context) error{
	"start": (*session).start, "served": (*session).served, "work": (*session).work, "memory": (*session).memory,
	"tasks": (*session).tasks, "denials": (*session).denials,
	"growth": (*session).growth, "throughput": (*session).throughput,
}

var groups = map[string][]string{"speed": {"start", "served", "work", "memory"}, "scale": {"growth", "throughput"}}

const usage = `Usage: scripts/compare [flags] [SECTION...]

Sections (default: speed tasks denials):
  speed    start, served, work and memory, each a section too
  tasks    everyday tasks
  denials  denial accuracy
  scale    growth and throughput, each a section too

Flags:
`

func parse(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("compare", flag.ExitOnError)
	flags.Usage = func() { fmt.Fprint(flags.Output(), usage); flags.PrintDefaults() }
	flags.StringVar(&o.chart, "chart", "", "write an SVG chart of start, served and work to `FILE`")
	flags.IntVar(&o.starts, "starts", 40, "samples for each figure of start, served and growth")
	flags.IntVar(&o.rounds, "rounds", 9, "samples for each figure of work")
	flags.IntVar(&o.runs, "runs", 256, "runs for each figure of throughput")
	flags.IntVar(&o.fraction, "shrink", 1, "divide the large sizes of growth by `N`, for a quick check")
	flags.DurationVar(&o.pause, "pause", 50*time.Millisecond, "the pause between an agent's runs, in served")
	chosen := flags.String("peers", "codex,srt,landstrip", "the peers from npm to include; can be empty")
	var names []string
	for _ = flags.Parse(args); flags.NArg() > 0; _ = flags.Parse(flags.Args()[1:]) {
		names = append(names, flags.Arg(0))
	}
	if names == nil {
		names = []string{"speed", "tasks", "denials"}
	}
	for _, name := range names {
		switch {
		case groups[name] != nil:
			o.sections = append(o.sections, groups[name]...)
		case sections[name] != nil:
			o.sections = append(o.sections, name)
		default:
			return o, fmt.Errorf("there is no section %q; see -h", name)
		}
	}
	o.peers = strings.FieldsFunc(*chosen, func(r rune) bool { return r == ',' })
	for _, peer := range o.peers {
		if peers[peer].configure == nil {
			return o, fmt.Errorf("there is no peer %q; see -h", peer)
		}
	}
	if min(o.starts, o.rounds, o.runs, o.fraction) < 1 {
		return o, errors.New("a count must be at least 1")
	}
	hasTimes := slices.ContainsFunc([]string{"start", "served", "work"}, o.has)
	if o.chart != "" && !hasTimes {
		return o, errors.New("-chart needs the section start, served or work")
	}
	return o, nil
}

func (o options) has(section string) bool { return slices.Contains(o.sections, section) }

func main() {
	log.SetFlags(0)
	log.SetPrefix("compare: ")
	if err := dispatch(); err != nil {
		log.Fatal(err)
	}
}

func dispatch() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if mebibytes := os.Getenv(heapVariable); mebibytes != "" {
		return embedder(ctx, mebibytes)
	}
	if len(os.Args) > 2 && os.Args[1] == floorArgument {
		return underFloor(ctx, os.Args[2:])
	}
	o, err := parse(os.Args[1:])
	if err != nil {
		return err
	}
	if root := os.Getenv(rootVariable); root != "" {
		return measure(ctx, root, o)
	}
	return launch(ctx, o)
}
