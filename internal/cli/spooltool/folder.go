// Package spooltool shows, exports and drops what waits in spools.
package spooltool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/spooldir"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Selection says which points a command is for.
type Selection struct {
	// Dir is a spool, with its siblings. If it is empty, all default spools are meant.
	Dir string
	// Project is empty for all projects.
	Project string
}

func (s Selection) has(project string) bool { return s.Project == "" || s.Project == project }

// A folder is one spool, as it was when it was read.
type folder struct {
	*spool.View
	dir   string
	store *state.Store
}

// forEachFolder reads one spool at a time, and changes none.
func (s Selection) forEachFolder(visit func(*folder) error) (err error) {
	dirs := spooldir.Family(s.Dir)
	if s.Dir == "" {
		if dirs, err = spooldir.Defaults(); err != nil {
			return err
		}
	}
	found := false
	for _, dir := range dirs {
		f := &folder{dir: dir, store: state.New(false)}
		var malformed error
		f.View, err = spool.Inspect(dir, func(record []byte) { malformed = errors.Join(malformed, f.store.Restore(record)) })
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		found, f.StateDamaged = true, f.StateDamaged || malformed != nil
		if err := errors.Join(visit(f), f.Close()); err != nil {
			return err
		}
	}
	switch {
	case found:
		return nil
	case s.Dir == "":
		return errors.New("this user has no default spool; name the folder that --spool was given")
	}
	return fmt.Errorf("%s is not a spool: it has no file spool.db", s.Dir)
}

// A waitingPoint is in a record, or is held back by the totals table because it came too soon.
type waitingPoint struct {
	traffic.Destination
	sample  check.Sample
	encoded series.Encoded
	// bytes is the point's part of its record. A held point has none.
	bytes  int
	isHeld bool
}

// forEachPoint visits the selected points in the order that they came, and then the held ones.
// It returns how many are unreadable. Those whose project is unknown too are counted always.
func (f *folder) forEachPoint(ctx context.Context, selection Selection, visit func(*waitingPoint) error) (unreadable int, err error) {
	unreadable = f.LostPoints
	for _, h := range f.Records {
		if !selection.has(h.Project) {
			continue
		}
		entries, err := f.Read(h.ID)
		if errors.Is(err, spool.ErrDamaged) {
			unreadable += h.Points
		} else if err := errors.Join(err, ctx.Err()); err != nil {
			return 0, err
		}
		for i, e := range entries {
			to := traffic.Destination{Project: h.Project, Service: h.Service}
			if err := visit(&waitingPoint{Destination: to, sample: e.Sample, encoded: e.Encoded, bytes: (h.Bytes + i) / len(entries)}); err != nil {
				return 0, err
			}
		}
	}
	var sampler check.Sampler
	var id series.Identity
	for to, ts := range totals.Held(f.store) {
		if !selection.has(to.Project) {
			continue
		}
		id.Load(to.Project, ts)
		wire, span, err := series.Encode(nil, &id, ts, 0)
		p := &waitingPoint{Destination: to, encoded: span.In(wire), isHeld: true}
		if err == nil {
			p.sample, err = sampler.Sample(to.Project, p.encoded)
		}
		if err == nil {
			err = visit(p)
		}
		if err != nil {
			return 0, err
		}
	}
	return unreadable, nil
}

// noteSamples tells of the samples that export and drop leave out.
func (f *folder) noteSamples(w io.Writer) {
	if samples := prometheus.Waiting(f.store); samples > 0 {
		fmt.Fprintf(w, "Left in %s, because they are not yet points: %s from Prometheus. Its next relay sends them to the project that they came for.\n",
			terminal.Escape(f.dir), terminal.Count(samples, "sample"))
	}
}

// pointsByProject counts the waiting points of every project, without reading them.
func (f *folder) pointsByProject() map[string]int {
	counts := map[string]int{}
	for _, h := range f.Records {
		counts[h.Project] += h.Points
	}
	for to := range totals.Held(f.store) {
		counts[to.Project]++
	}
	return counts
}
