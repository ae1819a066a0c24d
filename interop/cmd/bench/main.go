// Bench measures tsgate against its peers and prints a Markdown table. It exits 1
// if a row misses its target, and 2 if it cannot measure. It runs on Linux, in the
// interop folder.
//
// Both sides of a ratio run in turn, and a figure is the median of five ratios.
// Building the input is never measured. Servers are separate processes on loopback.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// fleetSize is how many series the usual work has.
const fleetSize = 100_000

// A measure gives one or more rows of the table.
type measure struct {
	id    string
	mixes []work.Mix
	run   func(*bench, context.Context, work.Mix) ([]row, error)
}

func measures() []measure {
	both, scalars := []work.Mix{work.Scalars, work.Mixed}, []work.Mix{work.Scalars}
	all := []measure{
		{"validate", both, (*bench).validation},
		{"history-bytes", both, (*bench).historyBytes},
		{"writer-cpu", both, (*bench).writerCPU},
		{"throughput-0ms", both, throughput(0, 1.5)},
		{"throughput-50ms", both, throughput(50*time.Millisecond, 2)},
		{"spool", both, (*bench).spool},
		{"contention", scalars, (*bench).contention},
		{"idle", scalars, (*bench).idle},
		{"lint-time", both, (*bench).lintTime},
		{"lint-memory", both, (*bench).lintMemory},
		{"emulator", both, (*bench).emulatorCPU},
	}
	for _, s := range shapes {
		all = append(all, measure{"scale-" + s.id, scalars, s.measure})
	}
	return all
}

// bench is what the measures share.
type bench struct {
	samples int
	logged  int    // series for the write-ahead log
	dir     string // removed at the end
	binary  string // tsgate, once it is built
}

var errMissed = errors.New("a row misses its target")

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "run the measures whose `id/mix` matches this regular expression")
	var b bench
	flag.IntVar(&b.samples, "samples", 5, "how many ratios each figure is the median of")
	flag.IntVar(&b.logged, "wal-series", 20_000, "how many series the collector's write-ahead log is given; it slows as they grow")
	profile := flag.String("cpuprofile", "", "write this process's CPU profile to `file`")
	role := flag.String("role", "", "the job of a child process; set by bench itself")
	flag.Parse()

	var err error
	if *role != "" {
		err = play(*role, flag.Args())
	} else {
		err = b.run(*only, *profile)
	}
	if err != nil {
		log.Print("bench: ", err)
		if errors.Is(err, errMissed) {
			os.Exit(1)
		}
		os.Exit(2)
	}
}

func (b *bench) run(only, profile string) (err error) {
	if b.samples < 1 || b.logged < 1 || b.logged > fleetSize {
		return fmt.Errorf("-samples must be positive, and -wal-series from 1 to %d", fleetSize)
	}
	picked, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	stub, err := offline.Stub()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stub.Close()) }()
	b.dir, err = os.MkdirTemp("", "tsgate-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // the profile is written unbuffered
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return b.table(ctx, picked)
}

func (b *bench) table(ctx context.Context, picked *regexp.Regexp) error {
	var (
		began    = time.Now()
		printed  []row
		failures []error
	)
	fmt.Println("| Id | Measure | Mix | Measured | Target | Holds |\n|---|---|---|---|---|---|")
	for _, m := range measures() {
		for _, mix := range m.mixes {
			if !picked.MatchString(m.id+"/"+mix.Name) || ctx.Err() != nil {
				continue
			}
			runtime.GC() // the last measure's input must not pace this one's collections
			rows, err := m.run(b, ctx, mix)
			if err != nil {
				failures = append(failures, fmt.Errorf("%s/%s: %w", m.id, mix.Name, err))
			}
			for _, r := range rows {
				fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", m.id, r.what, mix.Name, r.measured(), r.goal(), r.verdict())
			}
			printed = append(printed, rows...)
		}
	}
	fmt.Printf("\n%s, %d cores, %s/%s, %s. Median of %d; the run took %s.\n",
		processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), b.samples, time.Since(began).Round(time.Second))
	switch err := errors.Join(append(failures, ctx.Err())...); {
	case err != nil:
		return err
	case len(printed) == 0:
		return fmt.Errorf("no measure matches %q", picked)
	case slices.ContainsFunc(printed, row.misses):
		return errMissed
	}
	return nil
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the name is unknown
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
		return string(m[1])
	}
	return "Unknown processor"
}
