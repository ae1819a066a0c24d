package send

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Batch prints the input as legal requests, one a line, and reports whether data was lost.
func Batch(ctx context.Context, in Input, cfg batch.Config, requests io.Writer, out Output) (lostData bool, err error) {
	cfg.Validate.HistorySize = cmp.Or(cfg.Validate.HistorySize, batchHistory)
	b := batching{cfg: cfg, out: bufio.NewWriter(requests), tally: newTally(out), batchers: map[bool]*batch.Batcher{}}
	if _, err := b.batcher(false); err != nil {
		return false, err
	}
	input, err := newStream(in, cfg.Validate, b.tally)
	if err != nil {
		return false, err
	}
	if err = input.run(ctx, b.deliver); err != nil && b.requests == 0 {
		return false, err
	}
	b.tally.summarize()
	left := b.leftOut + b.tally.unsentPoints
	if len(b.tally.counts) > 0 {
		fmt.Fprintf(out.Details, "%s: %s in %s, %s left out.\n", terminal.Count(b.points+left, "point"),
			terminal.Number(b.points), terminal.Count(b.requests, "request"), terminal.Number(left))
	}
	return b.tally.lostData, err
}

type batching struct {
	cfg   batch.Config
	out   *bufio.Writer
	tally *tally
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

func (b *batching) deliver(s *slice) error {
	batcher, err := b.batcher(s.service)
	if err != nil {
		return err
	}
	plan := batcher.Split(s.request)
	for _, r := range plan.Repairs {
		b.tally.repair(rule.ID(r.Rule), s.origins[r.Series], r.Message)
	}
	for _, loss := range plan.Losses {
		b.tally.lose(leftOut, rule.ID(loss.Rule), s.origins[loss.Series], loss.Message, loss.Redundant)
	}
	b.leftOut += int64(len(plan.Losses))
	for _, req := range slices.Concat(plan.Rounds...) {
		if err := b.print(req); err != nil {
			return err
		}
	}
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
