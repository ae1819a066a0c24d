// Package send is what `tsgate batch` and `tsgate write` do. It streams files into
// the batcher or the writer, and tells the user what became of each point and where
// that point is in its file.
package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/payload"
	pages "github.com/tsgate/tsgate/internal/payload/prometheus"
	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
	"github.com/tsgate/tsgate/validate"
)

// A pipe may never fill a window, so its window also closes on a pause, or with age.
const (
	pipePause = 500 * time.Millisecond
	pipeAge   = 5 * time.Second
)

// Input says what to read.
type Input struct {
	Sources []payload.Source
	Format  payload.Format
	// Name is for requests that give none. It may be empty.
	Name string
	// OTLP says how exports are mapped. Its Mapping is GoogleCloud by default. Its
	// project and its rules are those of the run.
	OTLP otlp.Config
	// Transforms may be nil.
	Transforms *transform.Set
}

// An origin is where a series is in the input, and what it was there.
type origin struct {
	file string
	payload.Position
	kind originKind
}

type originKind uint8

const (
	fromSeries originKind = iota
	fromDataPoint
	// fromSameDataPoint is a further series of a data point, such as a summary's.
	fromSameDataPoint
	// fromMapping is target_info or otel_scope_info, which come from no data point.
	fromMapping
	// fromSample is a line of a Prometheus page.
	fromSample
)

func (o origin) String() string {
	if o.Line == 0 {
		return o.file
	}
	return fmt.Sprintf("%s:%d:%d", o.file, o.Line, o.Column)
}

type fileChunk struct {
	file string
	*payload.Chunk
	err error
}

// A stream moves the input through a window to whoever delivers it.
type stream struct {
	Input
	tally   *tally
	checker *check.Checker
	mapper  *otlp.Mapper
	// page maps the current Prometheus page.
	page   *pages.Mapper
	window window
	// service sends every point through CreateServiceTimeSeries.
	service bool
	// requests counts the requests and exports that have begun.
	requests int
	// delivered is set once a window has been delivered.
	delivered bool

	// progress counts the points read and the points delivered, and piped says
	// whether the last came from standard input. Other goroutines read both.
	progress atomic.Int64
	piped    atomic.Bool
}

func newStream(in Input, rules validate.Config, t *tally) (*stream, error) {
	validator, err := validate.New(rules)
	if err != nil {
		return nil, err
	}
	cfg := in.OTLP
	cfg.Mapping, cfg.Checker = cmp.Or(cfg.Mapping, otlp.GoogleCloud), check.Of(validator)
	cfg.Project, cfg.ProjectOptional = strings.TrimPrefix(in.Name, "projects/"), true
	s := &stream{Input: in, tally: t, checker: cfg.Checker, service: rules.Service}
	s.mapper, err = otlp.New(cfg)
	return s, err
}

// run passes the input to deliver, a slice at a time, and tallies what cannot be
// parsed or mapped. If ctx ends, it delivers what it has read and returns the context's
// error. After any other error it does so only if it has read over a window, so that a
// run which fails at once sends nothing.
func (s *stream) run(ctx context.Context, deliver func(*slice) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chunks := make(chan fileChunk, 2)
	// A read of standard input cannot be interrupted, so it is not waited for.
	go s.read(ctx, chunks)

	pause := time.NewTimer(pipePause)
	defer pause.Stop()
	for pause.Stop(); ; {
		var err error
		select {
		case c, more := <-chunks:
			if !more {
				s.window.isLast = true
				return cmp.Or(s.flush(deliver), ctx.Err())
			}
			if err := cmp.Or(c.err, s.add(c), s.window.spillIfLarge()); err != nil && (s.delivered || s.window.runs.ends != nil) {
				return errors.Join(fmt.Errorf("%w; the input from there on was not read", err), s.flush(deliver))
			} else if err != nil {
				return err
			}
			piped := c.file == payload.StdinName
			s.piped.Store(piped)
			if pause.Stop(); piped {
				pause.Reset(pipePause)
			}
			if s.window.isFull() || piped && time.Since(s.window.opened) >= pipeAge {
				err = s.flush(deliver)
			}
		case <-pause.C:
			err = s.flush(deliver)
		case <-ctx.Done():
			return cmp.Or(s.flush(deliver), ctx.Err())
		}
		if err != nil {
			return err
		}
	}
}

func (s *stream) read(ctx context.Context, chunks chan<- fileChunk) {
	defer close(chunks)
	for _, source := range s.Sources {
		for chunk, err := range payload.Read(source, s.Format) {
			select {
			case chunks <- fileChunk{source.Name, cmp.Or(chunk, &payload.Chunk{}), err}:
			case <-ctx.Done():
				return
			}
		}
	}
}

// flush empties the window.
func (s *stream) flush(deliver func(*slice) error) error {
	for next, err := range s.window.drain() {
		if s.delivered = true; err != nil {
			return err
		}
		s.findProjects(next)
		if err := deliver(next); err != nil {
			return err
		}
		s.progress.Add(int64(len(next.origins)))
	}
	return nil
}

// findProjects replaces the name of each point's request by its project.
func (s *stream) findProjects(next *slice) {
	for i := range next.Points {
		p := &next.Points[i]
		name := p.Project
		project, valid := series.Project(name)
		if p.Project = project; !valid {
			p.Refuse(check.FirstError(s.checker.Request(&monitoringpb.CreateTimeSeriesRequest{Name: name})))
		}
	}
}

func (s *stream) add(c fileChunk) error {
	if c.First {
		s.requests++
	}
	before := s.window.points
	defer func() { s.progress.Add(int64(s.window.points - before)) }()

	for _, fault := range c.Faults {
		if fault.Rule == rule.PayloadSyntax {
			s.addFault(c, &fault, 0)
		}
	}
	var points traffic.Batch
	producer := &traffic.Producer{Request: s.requests}
	for _, entry := range c.Series {
		if entry.Fault != nil {
			s.addFault(c, entry.Fault, entry.Points)
			continue
		}
		to := traffic.Destination{Project: cmp.Or(c.Name, s.Name), Service: c.Service || s.service}
		if to.Project == "" {
			return fmt.Errorf("%s: the request names no project; give one with --project ID", origin{file: c.file, Position: c.Position})
		}
		points.Points = points.Points[:0]
		points.AppendSeries(to, 0, entry.Value)
		for _, p := range points.Points {
			p.Producer = producer
			s.window.add(&p, origin{c.file, entry.Position, fromSeries})
		}
	}
	if c.Page != nil {
		return s.addPage(c)
	}
	if c.Export == nil {
		return nil
	}
	return s.addExport(c)
}

func (s *stream) addFault(c fileChunk, f *payload.Fault, points int) {
	s.tally.reject(f.Rule, f.Fix, origin{file: c.file, Position: f.Position}, f.Message, points)
	if c.Export != nil {
		s.tally.dataPoints.Add(otlp.Counts{Points: points, Refused: points})
	}
}

func (s *stream) addExport(c fileChunk) error {
	result := s.mapper.Map(c.Export.Resources)
	defer result.Release()
	for i, at := range result.Origins {
		if result.Batch.Points[i].Project == "" {
			at.Scope = otlp.None
			return fmt.Errorf("%s: the resource has no gcp.project_id; set that attribute, or give --project ID",
				origin{file: c.file, Position: c.PositionOf(payload.Location(at))})
		}
	}
	s.tally.dataPoints.Add(result.Counts)
	for _, f := range result.Findings {
		if f.Points > 0 {
			at := origin{c.file, c.PositionOf(payload.Location(f.At)), fromDataPoint}
			s.tally.reject(f.Rule, otlp.Fix(f.Rule), at, f.Message, f.Points)
		}
	}
	for i, from := range result.Origins {
		at := origin{c.file, c.PositionOf(payload.Location(from)), fromDataPoint}
		if from.Point == otlp.None {
			at.kind = fromMapping
		} else if i > 0 && from == result.Origins[i-1] {
			at.kind = fromSameDataPoint
		}
		p := &result.Batch.Points[i]
		p.Project, p.Service, p.Producer.Request = "projects/"+p.Project, c.Service || s.service, s.requests
		s.window.add(p, at)
	}
	return nil
}
