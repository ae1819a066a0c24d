// Package pipeline is the one path from every input to the writer.
//
//	input ─▶ allow ─▶ identify ─▶ transform ─▶ repair ─▶ check ─▶ total ─▶ commit ─▶ writer
//
// [Pipeline.Push] takes a batch along all of it. [Pipeline.Run] stops before the commit, for
// a command that sends nothing.
//
// One lock covers the steps, so the state changes in the order of the commits. Whatever can
// refuse a whole batch is asked before the first step, so nothing is ever rolled back.
package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// DefaultStreams is the default of Config.MaxStreams.
const DefaultStreams = 1_000_000

// StreamBytes is the memory to allow for each stream. A counter takes less, and a histogram more.
const StreamBytes = 144

// Config describes a pipeline. Only Checker is required.
type Config struct {
	Checker    *check.Checker
	Repairs    repair.Rules
	Transforms *transform.Set
	// Plain leaves writers as they are, to show what the service would see without tsgate.
	// Deltas are still added up, and counters still get a start time.
	Plain bool
	// MaxStreams is the most streams whose totals are tracked.
	MaxStreams int

	// SpoolDir is the writer's, and is empty if the state is kept in memory only.
	SpoolDir string
	// LastRun is set if no later process is expected to get the input that assemblers wait for.
	// A flush then ends their waits, as it does with no spool.
	LastRun bool
	// NeedsID makes the pipeline keep an id of its own: see [Pipeline.ID].
	NeedsID bool
	// Allow returns an error for a project that may not be written to. Nil allows all.
	Allow func(project string) error
	// Shed reports whether a batch is taken although one of its projects has no room. That
	// project's counts are then kept, and its other points are lost. Nil never takes one at
	// once, but takes every batch when its wait ends, for a sender that cannot send it again.
	Shed func(full string, all []string) bool
	// WhenFull, if set, is the error of a Push that finds no room. Push then never waits.
	WhenFull error
	// Meter, if set, is given each point that is sent.
	Meter *cost.Meter
	// Advise makes each refusal name the flag of `tsgate serve` that would have saved the point.
	Advise bool
	// Logger gets what is wrong with the transforms, and the units that conflict.
	Logger *slog.Logger
}

// An Assembler keeps input that waits for later requests: see [traffic.Batch.Assemble].
type Assembler interface {
	// Due adds to the batch the points whose wait has ended. It is called about once a second
	// while it reports more, or at once if it gave points, and with final set when there is no spool to keep the rest.
	Due(store *state.Store, now time.Time, final bool, into *traffic.Batch) (more bool)
	// Waiting counts the input that is not yet a point.
	Waiting(store *state.Store, now time.Time) int
}

// A Pipeline is safe for concurrent use.
type Pipeline struct {
	cfg      Config
	preparer *prepare.Preparer
	// queue is nil until Start.
	queue commit.Queue
	// wake tells the background goroutine that something may be due sooner.
	wake          chan struct{}
	stop, stopped chan struct{}

	mu      sync.Mutex
	store   *state.Store
	table   *totals.Table
	metrics metricTable
	// usesMetrics is set if a repair needs what each point shows of its metric.
	usesMetrics bool
	// repaired counts the repairs by rule, and unitConflicts the points whose unit had none.
	repaired      map[rule.ID]Repaired
	unitConflicts int64

	work work
	id   string
	// damaged is set if a record of state could not be restored.
	damaged, closed bool
	checkpoint      checkpoint
	assemblers      []Assembler
	// assembleAt is when the assemblers are next asked, and wakeAt when the background
	// goroutine next runs. Either is zero for never.
	assembleAt, wakeAt time.Time
}

// New returns a pipeline. To send, attach it to a writer's configuration with [commit.Attach],
// make the writer, and call Start.
func New(cfg Config) *Pipeline {
	cfg.MaxStreams, cfg.Logger = cmp.Or(cfg.MaxStreams, DefaultStreams), cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	mode := totals.NoThinning
	if cfg.Plain {
		mode = totals.Plain
	} else if cfg.Repairs[rule.SamplingPeriod] {
		mode = totals.Thin
	}
	p := &Pipeline{cfg: cfg, preparer: prepare.New(cfg.Checker, cfg.Repairs), store: state.New(cfg.SpoolDir != ""), wake: make(chan struct{}, 1)}
	p.table = totals.New(totals.Config{Mode: mode, Limits: cfg.Checker.Limits(), MaxStreams: cfg.MaxStreams, MaxBytes: cfg.MaxStreams * StreamBytes}, p.store)
	p.metrics = metricTable{rows: p.store.Table(state.Metrics), checker: cfg.Checker, maxBytes: max(minMetricBytes, cfg.MaxStreams*StreamBytes/16)}
	p.usesMetrics, p.repaired = cfg.Repairs[rule.ValueTypeMismatch] || cfg.Repairs[rule.LabelCount], map[rule.ID]Repaired{}
	p.work.Pipeline = p
	return p
}

// process takes a batch through every step. It needs p.mu.
func (p *Pipeline) process(b *traffic.Batch, now time.Time) {
	if b.Assemble != nil {
		b.Assemble(p.store, now)
		p.assembleAt = cmp.Or(p.assembleAt, now.Add(assembleEvery))
	}
	p.allow(b)
	p.identify(b)
	p.cfg.Transforms.Apply(b, transform.Env{Store: p.store, Now: now, RelayID: p.id, Warn: p.warn})
	p.convertUnits(b)
	// The table may add labels to a point, which then needs the rules again.
	for checked := p.work.repairAndCheck(b); len(checked) > 0; checked = p.work.repairAndCheck(b) {
		p.table.Add(checked, b.Copies)
	}
	for b.Final && p.table.Due(true) {
		continue
	}
	p.work.report(b)
}

// Push takes a batch to the writer, and gives each point its outcome. It waits for room until
// ctx ends. It returns once the points and the state that they changed are committed.
//
// If there is no receipt, the batch was refused and has left no trace.
func (p *Pipeline) Push(ctx context.Context, b *traffic.Batch) (commit.Receipt, error) {
	p.allow(b)
	room, err := p.awaitRoom(ctx, b)
	if err != nil && p.cfg.Shed != nil {
		return nil, err
	}
	p.mu.Lock()
	now := p.begin(b.Received, room)
	p.process(b, now)
	wait := p.commit()
	p.mu.Unlock()
	receipt := wait()
	if p.queue.NeedsState() {
		p.wakeUp() // this write may be the one that found a file missing, or the disk working again
	}
	return receipt, err
}

// Run is Push with no writer. It returns the points to send, each series' in order. They share
// messages with the batch.
func (p *Pipeline) Run(b *traffic.Batch) []traffic.Output {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.process(b, p.begin(b.Received, nil))
	p.table.Due(false)
	return p.work.outputs(b)
}

// Drain follows the last Run. It returns the points that were still held back, and puts what
// was lost into the batch, which must be empty.
func (p *Pipeline) Drain(b *traffic.Batch) []traffic.Output {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.begin(time.Time{}, nil)
	b.Final = true
	p.assemble(b, now, true)
	return p.work.outputs(b)
}

// begin needs p.mu. received, if set, stands in for the clock of the rules.
func (p *Pipeline) begin(received time.Time, room map[string]bool) (now time.Time) {
	if now = time.Now(); received.IsZero() {
		received = p.cfg.Checker.Now()
	}
	p.work.now, p.work.rulesNow, p.work.room = now, received, room
	p.table.Begin(now, received, &p.work)
	p.metrics.begin(now)
	return now
}

// allow comes before anything touches the state, so that a project that is forbidden cannot
// crowd out another.
func (p *Pipeline) allow(b *traffic.Batch) {
	if p.cfg.Allow == nil {
		return
	}
	var project string
	var why *check.Finding
	for i := range b.Points {
		point := &b.Points[i]
		if point.Project != project || i == 0 {
			project, why = point.Project, nil
			if err := p.cfg.Allow(project); err != nil {
				why = &check.Finding{Rule: rule.PermissionDenied, Severity: rule.Error, Message: err.Error()}
			}
		}
		if why != nil && point.Outcome == traffic.Undecided {
			point.Outcome, point.Finding = traffic.Forbidden, why
		}
	}
}

// allowStored is allow for points that an earlier run may have kept. No caller is waiting to
// hear of one that is forbidden, so it is reported as lost.
func (p *Pipeline) allowStored(b *traffic.Batch) {
	p.allow(b)
	for i := range b.Points {
		if point := &b.Points[i]; point.Outcome == traffic.Forbidden {
			point.Outcome = traffic.Refused
		}
	}
}

// awaitRoom says of each project of the batch whether it has room.
func (p *Pipeline) awaitRoom(ctx context.Context, b *traffic.Batch) (room map[string]bool, err error) {
	room = map[string]bool{}
	projects := slices.Clone(b.Projects)
	for i := range b.Points {
		point := &b.Points[i]
		if point.Outcome == traffic.Undecided && (len(projects) == 0 || projects[len(projects)-1] != point.Project) {
			projects = append(projects, point.Project)
		}
	}
	slices.Sort(projects)
	projects = slices.Compact(projects)
	for _, project := range projects {
		if room[project] = p.hasRoom(project); room[project] || p.cfg.Shed != nil && p.cfg.Shed(project, projects) {
			continue
		}
		failure := p.cfg.WhenFull
		if failure == nil {
			failure = p.queue.Room(ctx, project)
		}
		room[project], err = failure == nil, cmp.Or(err, failure)
	}
	return room, err
}

// ended is a context that has ended.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (p *Pipeline) hasRoom(project string) bool {
	return p.queue == nil || p.queue.Room(ended, project) == nil
}

// commit gives the writer the work that has been done, with the changes of state. It needs p.mu.
func (p *Pipeline) commit() (wait func() commit.Receipt) {
	wait = p.queue.Commit(p.work.writes, p.store.Changes())
	p.work.end()
	p.wakeIfDue()
	return wait
}

func (p *Pipeline) warn(message string) { p.cfg.Logger.Warn("tsgate: " + message) }

// AddAssembler has the pipeline ask a for what is due, beginning with what the spool holds.
func (p *Pipeline) AddAssembler(a Assembler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.assemblers, p.assembleAt = append(p.assemblers, a), p.cfg.Checker.Now()
	p.wakeUp()
}

// SetTransforms replaces the transforms, from the next batch on.
func (p *Pipeline) SetTransforms(set *transform.Set) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cfg.Transforms = set
}

// Status is what a pipeline shows of its table.
type Status struct {
	totals.Counts
	// Thinned counts the points that were left out because another holds their data.
	Thinned int64
	// Filtered counts those that a transform left out.
	Filtered int64
	// MergedSeries add up several streams. SharedSeries have writers that cannot be
	// told apart.
	MergedSeries, SharedSeries []totals.Example
	// Repaired has the repairs of the steps and of the writer.
	Repaired map[rule.ID]Repaired
	// UnitConflicts counts the points that were sent in another unit than their metric's.
	UnitConflicts int64
	// Waiting counts what the assemblers hold.
	Waiting int
}

// Repaired counts the repairs of one rule.
type Repaired struct {
	Count int64
	// Example says what the latest one did.
	Example string
}

// Status returns the present state.
func (p *Pipeline) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiting := 0
	for _, a := range p.assemblers {
		waiting += a.Waiting(p.store, time.Now())
	}
	return Status{p.table.Counts(), p.work.thinned, p.work.filtered, p.table.Merged(), p.table.Shared(), maps.Clone(p.repaired), p.unitConflicts, waiting}
}
