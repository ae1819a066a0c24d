// Bench measures tsgate against its peers and prints a Markdown table. It exits 1
// if a row misses its target, and 2 if it cannot measure. It runs on Linux, in the
// interop folder. It needs vmagent and promtool on the PATH.
//
// Both sides of a ratio run in turn, and a figure is the median of several ratios.
// Building the input is never measured. Servers are separate processes on loopback.
//
//	go run ./cmd/bench -list                          # the measures' ids
//	go run ./cmd/bench -only '^relay-otlp/'           # one measure
//	go run ./cmd/bench -only backlog -scale 0.1       # a quick look, on a tenth of the input
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// A measure gives one or more rows of the table.
type measure struct {
	id    string
	mixes []work.Mix
	run   func(*bench, context.Context, work.Mix) ([]row, error)
}

func measures() []measure {
	scalars, mixed := []work.Mix{work.Scalars}, []work.Mix{work.Mixed}
	both := slices.Concat(scalars, mixed)
	all := []measure{
		{"relay-otlp", mixed, (*bench).relayOTLP},
		{"relay-throughput", mixed, (*bench).relayThroughput},
		{"relay-writers", mixed, (*bench).relayWriters},
		{"relay-transforms", mixed, (*bench).relayTransforms},
		{"relay-ack", mixed, (*bench).relayAck},
		{"relay-idle", mixed, (*bench).relayIdle},
		{"remote-write", scalars, (*bench).remoteWriteCPU},
		{"million", scalars, (*bench).million},
		{"disk", both, (*bench).pointOnDisk},
		{"writer-cpu", mixed, (*bench).writerCPU},
		{"otelexporter", mixed, (*bench).exporterCPU},
		{"lint-page", mixed, (*bench).lintPage},
		{"backlog", mixed, (*bench).backlog},
		{"small-backlog", mixed, (*bench).limitedBacklog},
		{"small-counters", scalars, (*bench).limitedCounters},
		{"memory-streams", scalars, (*bench).streamsMemory},
		{"memory-lint", mixed, (*bench).lintMemory},
		{"memory-batch", mixed, (*bench).batchMemory},
		{"memory-write", mixed, (*bench).writeMemory},
		{"memory-rejected", mixed, (*bench).rejectedMemory},
	}
	for _, s := range shapes {
		all = append(all, measure{"scale-" + s.id, scalars, s.measure})
	}
	return all
}

// bench is what the measures share.
type bench struct {
	samples   int
	scale     float64
	workspace *program.Workspace
	dir       string // in the workspace
}

// size scales the size of an input, to a whole number of pods.
func (b *bench) size(full int) int {
	return max(1, int(math.Round(float64(full)*b.scale/work.PerPod))) * work.PerPod
}

// fleetSize is how many series the usual input has.
func (b *bench) fleetSize() int { return b.size(100_000) }

func (b *bench) fleet(mix work.Mix) []*monitoringpb.TimeSeries {
	start, end := epoch()
	return mix.Fleet(b.fleetSize(), start, end)
}

var errMissed = errors.New("a row misses its target")

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "run the measures whose `id/mix` matches this regular expression")
	var b bench
	flag.IntVar(&b.samples, "samples", 5, "how many ratios each figure is the median of")
	flag.Float64Var(&b.scale, "scale", 1, "multiplies the size of the inputs; the targets are set for 1")
	list := flag.Bool("list", false, "print each measure's id/mix, and run none")
	profile := flag.String("cpuprofile", "", "write this process's CPU profile to `file`")
	role := flag.String("role", "", "the job of a child process; set by bench itself")
	flag.Parse()

	var err error
	switch {
	case *role != "":
		err = runRole(*role, flag.Args())
	case *list:
		for _, m := range measures() {
			for _, mix := range m.mixes {
				fmt.Printf("%s/%s\n", m.id, mix.Name)
			}
		}
	default:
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
	if b.samples < 1 || b.scale <= 0 {
		return errors.New("-samples and -scale must be positive")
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
	// Releases are static, and do not map the C library.
	if err := os.Setenv("CGO_ENABLED", "0"); err != nil {
		return err
	}
	if b.workspace, err = program.NewWorkspace(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.workspace.Close()) }()
	if b.dir, err = b.workspace.NewDir(); err != nil {
		return err
	}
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

// manySamples is for a row whose ratios scatter more widely than its distance from the target.
func (b *bench) manySamples() int { return 2 * b.samples }

// fewSamples is for a slow row that is far from its target.
func (b *bench) fewSamples() int { return (b.samples + 1) / 2 }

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
			runtime.GC() // or the last measure's input would set when the next collection starts
			rows, err := m.run(b, ctx, mix)
			if err != nil {
				failures = append(failures, fmt.Errorf("%s/%s: %w", m.id, mix.Name, err))
			}
			for _, r := range rows {
				fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", m.id, r.what, mix.Name, r.measured(), r.goal(), r.holds())
			}
			printed = append(printed, rows...)
		}
	}
	fmt.Printf("\n%s, %d cores, %s/%s, %s. Median of %d, at scale %g; the run took %s.\n",
		processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), b.samples, b.scale, time.Since(began).Round(time.Second))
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
