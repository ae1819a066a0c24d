package stats

import (
	"cmp"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// newChecker returns rules under which a capture is measured whenever it was made.
func newChecker(lenient bool) (*check.Checker, error) {
	return check.New(check.Config{Lenient: lenient, Disable: []rule.ID{rule.PointFuture, rule.PointPast}})
}

// newPipeline returns one that leaves the series as they are, or else the relay's.
func newPipeline(cfg Config, asRelay bool) (*pipeline.Pipeline, error) {
	checker, err := newChecker(asRelay)
	steps := pipeline.Config{Checker: checker, Plain: !asRelay, Transforms: cfg.Transforms}
	if asRelay && err == nil {
		steps.Repairs, err = repair.Choose(cfg.Repair)
	}
	if err != nil {
		return nil, err
	}
	return pipeline.New(steps), nil
}

func (c *counter) addChunk(file string, chunk *payload.Chunk) error {
	for _, fault := range chunk.Faults {
		c.addFault(file, fault)
	}
	var batch traffic.Batch
	project := cmp.Or(strings.TrimPrefix(chunk.Name, "projects/"), c.Project)
	for i, s := range chunk.Series {
		if s.Fault != nil {
			c.totals.UnparsedSeries++
			c.addFault(file, *s.Fault)
			continue
		}
		// The service takes a series only in the project that it names.
		project := cmp.Or(project, s.Value.GetResource().GetLabels()["project_id"])
		batch.AppendSeries(traffic.Destination{Project: project, Service: chunk.Service}, i, s.Value)
	}
	c.run(&batch, func(_ int, r reading) {
		if c.addSeries(r) {
			c.addIfShared("", r.Project, r.Series)
		}
	})
	if chunk.Page != nil {
		c.addPage(file, chunk)
		return nil
	}
	if chunk.Export != nil {
		return c.addExport(chunk)
	}
	c.requestSize += len(chunk.Series)
	if chunk.Last {
		c.totals.Requests.add(c.requestSize, c.limits.SeriesPerRequest)
		c.requestSize = 0
	}
	return nil
}

func (c *counter) addFault(file string, fault payload.Fault) {
	if fault.Rule != rule.PayloadSyntax {
		return
	}
	c.totals.Faults++
	if c.OnFault != nil {
		c.OnFault(file, fault)
	}
}

// A reading is a point, in the series that the pipeline has given it.
type reading struct {
	*traffic.Point
	// writer tells apart the senders of a series that a transform has merged. It is otherwise zero.
	writer series.Key
}

func (r reading) leastInterval() time.Duration {
	return time.Duration(r.Shaping.Interval) * time.Microsecond
}

// run takes a batch through the pipeline, and gives count each point that is not filtered, with
// its identity loaded.
//
// It counts the points that went in, not those that would be sent. The pipeline keeps back a
// baseline, and a point that is early. In a month that is nothing, but in a short capture it
// would hide a series, or its interval.
func (c *counter) run(b *traffic.Batch, count func(index int, r reading)) {
	var resources []*monitoredres.MonitoredResource
	for i := range b.Points {
		resources = append(resources, b.Points[i].Series.GetResource())
	}
	c.pipeline.Run(b)
	for i := range b.Points {
		r := reading{Point: &b.Points[i]}
		if r.Outcome == traffic.Filtered {
			c.filtered++
			continue
		}
		if r.InputKey != (series.Key{}) {
			if i < len(resources) {
				r.writer = series.KeyOf("", &monitoringpb.TimeSeries{Resource: resources[i]})
			}
			r.writer.Lo ^= r.Producer.ID
		}
		c.identity.Load(r.Project, r.Series)
		count(i, r)
	}
}
