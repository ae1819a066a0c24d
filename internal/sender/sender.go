// Package sender joins a pipeline to a writer, for the relay, `tsgate write` and otelexporter.
package sender

import (
	"context"

	"google.golang.org/api/option"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// A Sender is a pipeline that commits to a writer.
type Sender struct {
	*pipeline.Pipeline
	// Writer has the counts. Points reach it only through the pipeline.
	Writer *writer.Writer
	// Checker has the rules of both.
	Checker *check.Checker
}

// Open restores the state from the writer's spool, and starts to deliver what that holds. The
// pipeline gets its rules, its repairs and its logger from the writer's configuration.
func Open(ctx context.Context, steps pipeline.Config, writing writer.Config, opts ...option.ClientOption) (*Sender, error) {
	validator, err := validate.New(writing.Validate)
	if err != nil {
		return nil, err
	}
	if writing.Repair == nil {
		writing.Repair = []validate.Rule{validate.RuleSamplingPeriod}
	}
	if steps.Repairs, err = repair.Choose(writing.Repair); err != nil {
		return nil, err
	}
	writing.Repair = repair.WithoutPipeline(writing.Repair)
	steps.Checker, steps.SpoolDir, steps.Logger = check.Of(validator), writing.SpoolDir, writing.Logger
	if writing.FailWhenFull {
		steps.WhenFull = writer.ErrBufferFull
	}
	s := &Sender{Pipeline: pipeline.New(steps), Checker: steps.Checker}
	commit.Attach(&writing, s.Pipeline)
	if s.Writer, err = writer.New(ctx, writing, opts...); err != nil {
		return nil, err
	}
	s.Start(commit.Of(s.Writer))
	return s, nil
}

// SpoolShare is [commit.Queue.SpoolShare].
func (s *Sender) SpoolShare() float64 { return commit.Of(s.Writer).SpoolShare() }

// Flush returns when every point that was pushed has ended, including those held back.
func (s *Sender) Flush(ctx context.Context) error { return s.Pipeline.Flush(ctx, s.Writer.Flush) }

// Close delivers what it can until ctx ends, as the writer's Close does.
func (s *Sender) Close(ctx context.Context) error {
	_ = s.Pipeline.Close(ctx, s.Writer.Flush) // it fails only when ctx ends, and the writer then does too
	return s.Writer.Close(ctx)
}
