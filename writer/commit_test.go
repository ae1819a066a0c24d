package writer_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// owner notes what it is told, and holds the data of tracked points.
type owner struct {
	state   []string
	opened  []commit.Opened
	offered []rule.ID
}

func (o *owner) Restore(state []byte)          { o.state = append(o.state, string(state)) }
func (o *owner) Restored(opened commit.Opened) { o.opened = append(o.opened, opened) }

func (o *owner) Repaired(string, *check.Sample, repair.Change) {}

func (o *owner) Recover(u commit.Undelivered) bool {
	o.offered = append(o.offered, u.Rule)
	return u.Tracked
}

func (r *rig) owned(cfg writer.Config) (*writer.Writer, commit.Queue, *owner) {
	o := &owner{}
	commit.Attach(&cfg, o)
	w := r.writer(cfg)
	return w, commit.Of(w), o
}

func (r *rig) commitOf(project string, all ...*timeSeries) []commit.Write {
	write := commit.Write{Project: project}
	var id series.Identity
	var sampler check.Sampler
	for i, ts := range all {
		id.Load(project, ts)
		wire, span, err := series.Encode(nil, &id, ts, 0)
		require.NoError(r, err)
		sample, err := sampler.Sample(project, span.In(wire))
		require.NoError(r, err)
		write.Points = append(write.Points, commit.Point{Position: prepare.Position{Series: i}, Sample: sample, Encoded: span.In(wire)})
	}
	return []commit.Write{write}
}

func withAndWithoutSpool(t *testing.T, test func(t *testing.T, dir string)) {
	for _, dir := range []string{"", t.TempDir()} {
		synctest.Test(t, func(t *testing.T) { test(t, dir) })
	}
}

func TestCommitIsCountedAsAWriteIs(t *testing.T) {
	withAndWithoutSpool(t, func(t *testing.T, dir string) {
		r := newRig(t)
		var lost []writer.Loss
		w, q, o := r.owned(writer.Config{SpoolDir: dir, OnLoss: func(l writer.Loss) { lost = append(lost, l) }})
		assert.Equal(t, []commit.Opened{{}}, o.opened)

		refused, finding := r.gauge(7, 0), &check.Finding{Rule: rule.PointPast, Message: "too old"}
		writes := r.commitOf(fixture.Project, r.gauge(0, 10), r.gauge(0, 0), r.gauge(0, 10))
		writes[0].Source, writes[0].Thinned = "sender", 5
		writes[0].Refusals = []commit.Refusal{{Position: prepare.Position{Series: 3, Point: 1}, Finding: finding, Series: refused, Points: 1}}
		writes[0].Repairs = []commit.Repair{{Change: repair.Change{Rule: rule.InvalidUTF8}}}
		wait := q.Commit(append(writes, commit.Write{Refusals: []commit.Refusal{{Finding: finding, Points: 2}}}), []byte("state"))
		assert.Empty(t, lost, "Commit calls no callback")
		clear(writes[0].Points[1].Encoded.Body)
		proto.Reset(refused)

		receipt := wait()
		<-receipt.Done()
		assert.Equal(t, dir != "", receipt.Durable())
		assert.True(t, receipt.Delivered())
		assert.Equal(t, []int64{0, 10}, r.values())
		stats := w.Stats()
		assert.Equal(t, writer.Counts{Points: 11, Written: 2, Rejected: 3, Dropped: 6}, stats.Counts)
		assert.Equal(t, map[validate.Rule]int64{"point-past": 3, "sampling-period": 5, "series-duplicate": 1}, stats.Losses)
		assert.Equal(t, [3]int64{1, 0, 0}, [3]int64{stats.Repairs, stats.SpoolBytes, stats.BufferedBytes})
		assert.EqualValues(t, 9, w.Projects()[fixture.Project].Points)
		require.Len(t, lost, 4)
		assert.Equal(t, []any{"sender", 3, 1}, []any{lost[0].Source, lost[0].Series, lost[0].Point})
		assert.True(t, proto.Equal(fixture.Request(r.gauge(7, 0)), lost[0].Request()))
		assert.Empty(t, lost[3].Request().TimeSeries)
		assert.Empty(t, o.offered)
	})
}

func TestCommitPassesTheBoundAndRoomWaits(t *testing.T) {
	withAndWithoutSpool(t, func(t *testing.T, dir string) {
		r := newRig(t, emulator.Fault{Rule: "request-quota", Project: fixture.Project, For: time.Minute})
		_, q, _ := r.owned(writer.Config{SpoolDir: dir, MaxPoints: 300, MaxSpoolBytes: 5000})
		require.NoError(t, q.Room(ended(), fixture.Project))
		receipt := q.Commit(r.commitOf(fixture.Project, r.gauges(1000)...), nil)()
		require.Error(t, q.Room(ended(), fixture.Project))
		require.NoError(t, q.Room(ended(), "other"))
		require.NoError(t, q.Room(t.Context(), fixture.Project))
		assert.GreaterOrEqual(t, time.Since(r.began), time.Minute)
		<-receipt.Done()
		assert.Len(t, r.server.Series(fixture.Project), 1000)
	})
}

func TestOwnerRecoversPointsAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dir := newRig(t, emulator.Fault{Rule: "request-quota"}), t.TempDir()
		w, q, o := r.owned(writer.Config{SpoolDir: dir})
		q.Commit(nil, []byte("trimmed"))()
		mark := q.MarkState()
		writes := r.commitOf(fixture.Project, r.gauges(2)...)
		writes[0].Points[0].Tracked = true
		receipt := q.Commit(writes, []byte("kept"))()
		q.TrimState(mark)
		require.Error(t, w.Close(ended()))
		<-receipt.Done()
		assert.False(t, receipt.Delivered())
		assert.Empty(t, o.offered, "the points are left in the spool")
		late := q.Commit(r.commitOf(fixture.Project, r.gauge(9, 0)), []byte("too late"))()
		<-late.Done()
		assert.False(t, late.Durable() || late.Delivered())
		require.Error(t, r.writer(writer.Config{SpoolDir: dir}).Close(ended()), "a writer with no owner keeps the state")

		r.server.ClearFaults()
		require.NoError(t, r.server.AddFault(emulator.Fault{Rule: "point-late"}))
		var superseded []bool
		w, _, o = r.owned(writer.Config{SpoolDir: dir, OnLoss: func(l writer.Loss) { superseded = append(superseded, l.Superseded) }})
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, &owner{state: []string{"kept"}, opened: []commit.Opened{{}}, offered: []rule.ID{"point-late", "point-late"}}, o)
		assert.ElementsMatch(t, []bool{true, false}, superseded)
	})
}

func TestWithheldBacklogStaysInTheSpool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		cfg := writer.Config{SpoolDir: r.leave(fixture.Request(r.gauges(2)...), to("other", r.gauge(0, 0)))}
		commit.Withhold(&cfg, func(project string) bool { return project == "other" })
		w := r.writer(cfg)
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, writer.Counts{Points: 2, Written: 2}, w.Stats().Counts)
		assert.EqualValues(t, 1, r.writer(writer.Config{SpoolDir: cfg.SpoolDir}).Stats().Points)
	})
}

func TestDeletedFolderIsMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dir := newRig(t, emulator.Fault{Rule: "request-quota"}), filepath.Join(t.TempDir(), "spool")
		// The first run's segment has no open file when the folder is deleted, so it is lost.
		w, q, _ := r.owned(writer.Config{SpoolDir: dir})
		q.Commit(r.commitOf("early", r.gauges(3)...), []byte("a"))()
		require.Error(t, w.Close(ended()))

		var log bytes.Buffer
		cfg := writer.Config{SpoolDir: dir, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		commit.Withhold(&cfg, func(string) bool { return true })
		w, q, _ = r.owned(cfg)
		q.Commit(r.commitOf(fixture.Project, r.gauge(0, 0)), []byte("b"))()
		require.NoError(t, os.RemoveAll(dir))
		assert.True(t, q.Commit(r.commitOf(fixture.Project, r.gauge(0, 10)), []byte("c"))().Durable())
		require.True(t, q.NeedsState())
		mark := q.MarkState()
		q.Commit(nil, []byte("all"))()
		q.TrimState(mark)
		assert.False(t, q.NeedsState())
		_, err := writer.New(t.Context(), writer.Config{SpoolDir: dir}, r.options()...)
		assert.ErrorContains(t, err, "in use")
		require.NotErrorIs(t, w.Close(ended()), writer.ErrSpool)
		assert.Contains(t, log.String(), "deleted while in use")

		r.server.ClearFaults()
		w, _, o := r.owned(writer.Config{SpoolDir: dir})
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, []int64{0, 10}, r.values())
		assert.Equal(t, map[validate.Rule]int64{"spool-lost": 3}, w.Stats().Losses)
		assert.Equal(t, []string{"all"}, o.state)
	})
}
