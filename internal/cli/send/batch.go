package send

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
	"github.com/tsgate/tsgate/validate"
)

// Batch prints the input as legal requests, one a line, and reports whether data was lost.
func Batch(ctx context.Context, in Input, cfg batch.Config, requests io.Writer, out Output) (lostData bool, err error) {
	repairs, err := repair.Choose(cfg.Repair)
	if err != nil {
		return false, err
	}
	cfg.Repair = repair.WithoutPipeline(cfg.Repair)
	cfg.Validate.HistorySize = cmp.Or(cfg.Validate.HistorySize, batchHistory)
	b := batching{cfg: cfg, out: bufio.NewWriter(requests), tally: newTally(out), batchers: map[bool]*batch.Batcher{}}
	if _, err := b.batcher(false); err != nil {
		return false, err
	}
	input, err := newStream(in, cfg.Validate, b.tally)
	if err != nil {
		return false, err
	}
	b.pipeline = pipeline.New(pipeline.Config{Checker: input.checker, Repairs: repairs, Transforms: in.Transforms, Logger: troubleLog(out.Details, slog.LevelWarn)})
	if err = input.run(ctx, func(s *slice) error { return b.deliver(s, b.pipeline.Run(&s.Batch)) }); err != nil && b.requests == 0 {
		return false, err
	}
	var rest slice
	err = cmp.Or(err, b.deliver(&rest, b.pipeline.Drain(&rest.Batch)))
	b.tally.thinned = b.pipeline.Status().Thinned
	b.tally.summarize()
	left := b.leftOut + b.tally.unsentPoints + b.tally.thinned
	if len(b.tally.counts) > 0 {
		fmt.Fprintf(out.Details, "%s: %s in %s, %s left out.\n", terminal.Count(b.points+left, "point"),
			terminal.Number(b.points), terminal.Count(b.requests, "request"), terminal.Number(left))
	}
	return b.tally.lostData, err
}

type batching struct {
	cfg      batch.Config
	out      *bufio.Writer
	tally    *tally
	pipeline *pipeline.Pipeline
	// batchers has one for each method that the input uses.
	batchers                  map[bool]*batch.Batcher
	points, requests, leftOut int64
}

func (b *batching) batcher(service bool) (_ *batch.Batcher, err error) {
	cfg := b.cfg
	cfg.Validate.Service = cfg.Validate.Service || service
	if b.batchers[cfg.Validate.Service] == nil {
		b.batchers[cfg.Validate.Service], err = batch.New(cfg)
	}
	return b.batchers[cfg.Validate.Service], err
}

// A leftPoint is a point that is left out, by its index in a slice.
type leftPoint struct {
	index int
	batch.Loss
}

// deliver packs what the pipeline has made of a slice into requests.
func (b *batching) deliver(s *slice, outputs []traffic.Output) error {
	originOf := func(index int) origin {
		if index < 0 {
			return origin{file: "input"}
		}
		return s.origins[index]
	}
	b.tally.note(s)
	var left []leftPoint
	leave := func(index int, why *check.Finding) {
		left = append(left, leftPoint{index, batch.Loss{Rule: validate.Rule(why.Rule), Message: why.Message}})
	}
	for i := range s.Points {
		if p := &s.Points[i]; p.Outcome == traffic.Refused {
			leave(i, p.Finding)
		}
	}
	for _, lost := range s.Unmapped {
		leave(-1, lost.Finding)
	}
	for len(outputs) > 0 {
		to, req := outputs[0].Destination, &monitoringpb.CreateTimeSeriesRequest{Name: "projects/" + outputs[0].Project}
		var indexes []int
		outputs = slices.DeleteFunc(outputs, func(out traffic.Output) bool {
			if out.Destination == to {
				req.TimeSeries, indexes = append(req.TimeSeries, out.Series), append(indexes, out.Index)
			}
			return out.Destination == to
		})
		batcher, err := b.batcher(to.Service)
		if err != nil {
			return err
		}
		plan := batcher.Split(req)
		for _, r := range plan.Repairs {
			b.tally.repair(rule.ID(r.Rule), originOf(indexes[r.Series]), r.Message)
		}
		for _, loss := range plan.Losses {
			left = append(left, leftPoint{indexes[loss.Series], loss})
		}
		for _, req := range slices.Concat(plan.Rounds...) {
			if err := b.print(req); err != nil {
				return err
			}
		}
	}
	slices.SortStableFunc(left, func(a, b leftPoint) int { return a.index - b.index })
	for _, p := range left {
		b.tally.lose(leftOut, rule.ID(p.Rule), originOf(p.index), p.Message, !p.LostData())
	}
	b.leftOut += int64(len(left))
	return b.out.Flush()
}

func (b *batching) print(req *monitoringpb.CreateTimeSeriesRequest) error {
	line, err := record.Canonical(req)
	if err != nil {
		// A proto file can hold what JSON cannot, such as an attachment of an unknown type.
		req.TimeSeries = slices.DeleteFunc(req.TimeSeries, func(ts *monitoringpb.TimeSeries) bool {
			_, err := record.Canonical(&monitoringpb.CreateTimeSeriesRequest{TimeSeries: []*monitoringpb.TimeSeries{ts}})
			if err != nil {
				b.tally.reject(rule.PayloadSyntax, "", origin{file: req.Name}, series.Describe(ts)+" cannot be written as JSON: "+err.Error(), 1)
			}
			return err != nil
		})
		if line, err = record.Canonical(req); err != nil || len(req.TimeSeries) == 0 {
			return err
		}
	}
	b.points += int64(len(req.TimeSeries))
	b.requests++
	_, err = b.out.Write(line)
	return cmp.Or(err, b.out.WriteByte('\n'))
}
