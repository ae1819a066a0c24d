// Package send is what `tsgate batch` and `tsgate write` do: it streams files
// into the batcher or the writer a window at a time, and tells the user what
// became of each point, by its place in its file.
package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/rule"
)

// Points are sorted within a window. One that is older than a point of its series in
// an earlier window is reported.
const (
	windowPoints = 200_000
	windowBytes  = 128 << 20
	// A pipe may never fill a window, so its window also closes on a pause, or with age.
	pipePause = 500 * time.Millisecond
	pipeAge   = 5 * time.Second
)

// Input says what to read.
type Input struct {
	Sources []payload.Source
	Format  payload.Format
	// Name is for requests that give none. It may be empty.
	Name string
}

// place is where a series is in the input.
type place struct {
	file string
	payload.Position
}

func (p place) String() string {
	if p.Line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d:%d", p.file, p.Line, p.Column)
}

// parcel is a window's series for one project and method, as one long request.
type parcel struct {
	request *monitoringpb.CreateTimeSeriesRequest
	service bool
	places  []place
}

type address struct {
	name    string
	service bool
}

type window struct {
	parcels       []*parcel
	byAddress     map[address]*parcel
	points, bytes int
	opened        time.Time
	// begun is set once an earlier window has been delivered.
	begun bool
}

type fileChunk struct {
	file string
	*payload.Chunk
	err error
}

// stream hands the input to deliver, a parcel at a time, and tallies what does not
// parse. If ctx ends, it delivers what it has read and returns the context's error.
// After any other error it does so only if it has delivered before, so that a run
// which fails at once sends nothing.
func (in Input) stream(ctx context.Context, t *tally, deliver func(*parcel) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chunks := make(chan fileChunk, 4)
	// A read of standard input cannot be interrupted, so it is not waited for.
	go in.read(ctx, chunks)

	var w window
	pause := time.NewTimer(pipePause)
	defer pause.Stop()
	for pause.Stop(); ; {
		var err error
		select {
		case c, more := <-chunks:
			if !more {
				return cmp.Or(w.deliver(deliver), ctx.Err())
			}
			if err := cmp.Or(c.err, w.add(c, in.Name, t)); err != nil && w.begun {
				return errors.Join(fmt.Errorf("%w; the input from there on was not read", err), w.deliver(deliver))
			} else if err != nil {
				return err
			}
			piped := c.file == payload.StdinName
			if pause.Stop(); piped {
				pause.Reset(pipePause)
			}
			if w.points >= windowPoints || w.bytes >= windowBytes || piped && time.Since(w.opened) >= pipeAge {
				err = w.deliver(deliver)
			}
		case <-pause.C:
			err = w.deliver(deliver)
		case <-ctx.Done():
			return cmp.Or(w.deliver(deliver), ctx.Err())
		}
		if err != nil {
			return err
		}
	}
}

func (in Input) read(ctx context.Context, chunks chan<- fileChunk) {
	defer close(chunks)
	for _, source := range in.Sources {
		for chunk, err := range payload.Read(source, in.Format) {
			select {
			case chunks <- fileChunk{source.Name, cmp.Or(chunk, &payload.Chunk{}), err}:
			case <-ctx.Done():
				return
			}
		}
	}
}

func (w *window) add(c fileChunk, defaultName string, t *tally) error {
	for _, fault := range c.Faults {
		if fault.Rule == rule.PayloadSyntax {
			t.unparsed(place{c.file, fault.Position}, fault.Message, 0)
		}
	}
	for _, s := range c.Series {
		if s.Fault != nil {
			t.unparsed(place{c.file, s.Fault.Position}, s.Fault.Message, s.Points)
			continue
		}
		to := address{cmp.Or(c.Name, defaultName), c.Service}
		if to.name == "" {
			return fmt.Errorf("%s: the request names no project; give one with --project ID", place{c.file, c.Position})
		}
		p := w.parcel(to)
		p.request.TimeSeries = append(p.request.TimeSeries, s.Value)
		p.places = append(p.places, place{c.file, s.Position})
		w.points += max(1, s.Points)
		w.bytes += proto.Size(s.Value)
	}
	return nil
}

func (w *window) parcel(to address) *parcel {
	if w.byAddress == nil {
		w.byAddress, w.opened = map[address]*parcel{}, time.Now()
	}
	p := w.byAddress[to]
	if p == nil {
		p = &parcel{request: &monitoringpb.CreateTimeSeriesRequest{Name: to.name}, service: to.service}
		w.byAddress[to], w.parcels = p, append(w.parcels, p)
	}
	return p
}

// deliver empties the window.
func (w *window) deliver(to func(*parcel) error) error {
	parcels := w.parcels
	*w = window{begun: w.begun || len(parcels) > 0}
	for _, p := range parcels {
		if err := to(p); err != nil {
			return err
		}
	}
	return nil
}
