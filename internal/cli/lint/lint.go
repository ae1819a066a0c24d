// Package lint checks files of requests and of OTLP, and gives each finding its position.
// Memory does not grow with the size of a file or the number of findings.
package lint

import (
	"context"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/payload"
)

// Decoding runs ahead of checking by at most chunksAhead chunks and seriesAhead series.
// chunksAhead is large so that tiny requests do not each cost a goroutine switch.
const (
	chunksAhead = 256
	seriesAhead = 8 * payload.ChunkSize
)

// Config says how files are read and checked.
type Config struct {
	Checker *check.Checker
	// Name stands in for the name of a request that has none. If it is empty too,
	// the project checks are skipped.
	Name string
	// Service sends every request to CreateServiceTimeSeries.
	Service bool
	// FixedNow checks a recording by the Checker's clock, not by when it was received.
	FixedNow bool
	Format   payload.Format
	// OTLP says how exports are mapped. Run sets its Checker and ProjectOptional.
	OTLP otlp.Config
	// Sender, if set, judges the files as it would deliver them. The mapping must be one that delivers.
	Sender *Sender
	// Descriptors, if set, is the file of the Checker's descriptors. It is checked first.
	Descriptors *payload.DescriptorFile
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// Examples is how many findings of a rule are reported before the rest are only
	// counted. Zero reports them all.
	Examples int
	// Excerpts adds the source line to each finding.
	Excerpts bool
}

// A Reporter takes findings in the order of the files, and within a file by position.
type Reporter interface {
	// Write must not keep the slice.
	Write([]report.Finding) error
	// EndFile follows a file's findings, with whatever kept it from being read.
	EndFile(name string, err error) error
}

// Run checks the files at paths. One that cannot be read is reported and counted,
// and the run goes on; the error is ctx's or the reporter's.
func Run(ctx context.Context, paths []string, cfg Config, out Reporter) (*report.Summary, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// The reader is not waited for: it may be blocked on a pipe that never closes.
	inputs := make(chan input, chunksAhead)
	room := semaphore.NewWeighted(seriesAhead)
	go func() {
		defer close(inputs)
		read(paths, cfg, func(in input) bool {
			if room.Acquire(ctx, in.weight()) != nil {
				return false
			}
			select {
			case inputs <- in:
				return true
			case <-ctx.Done():
				return false
			}
		})
	}()

	l := newLinter(cfg, out)
	if err := l.checkDescriptors(len(paths) == 0); err != nil {
		return nil, err
	}
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case in, more := <-inputs:
			if !more {
				return l.summarize(), ctx.Err()
			}
			if err := l.take(in); err != nil {
				return nil, err
			}
			room.Release(in.weight())
		}
	}
}

// An input is a chunk of a file or, with no chunk, the file's end.
type input struct {
	file  string
	chunk *payload.Chunk
	err   error
}

// weight is what the input counts for against seriesAhead. Two of any size fit, so
// that decoding and checking overlap.
func (in input) weight() int64 {
	if in.chunk == nil {
		return 0
	}
	weight := len(in.chunk.Series)
	if in.chunk.Export != nil {
		weight += in.chunk.Export.Points
	}
	if in.chunk.Page != nil {
		weight += len(in.chunk.Page.Samples)
	}
	for i := range in.chunk.Series {
		weight += in.chunk.Series[i].Points / 2
	}
	return int64(min(weight, seriesAhead/2))
}

// read yields the inputs of each path in turn. Paths are expanded one by one, so
// that a bad one does not hide the others.
func read(paths []string, cfg Config, yield func(input) bool) {
	for _, path := range paths {
		sources, err := payload.Expand([]string{path}, cfg.Stdin)
		if err != nil && !yield(input{file: path, err: err}) {
			return
		}
		for _, source := range sources {
			end := input{file: source.Name}
			for chunk, err := range payload.Read(source, cfg.Format) {
				if end.err = err; err == nil && !yield(input{file: source.Name, chunk: chunk}) {
					return
				}
			}
			if !yield(end) {
				return
			}
		}
	}
}
