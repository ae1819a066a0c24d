package writer_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

func spoolFile(dir string) string { return filepath.Join(dir, "spool-0000000001.log") }

// leave returns a spool that holds the requests, none of which has been sent.
func (r *rig) leave(requests ...*request) string {
	dir := filepath.Join(r.TempDir(), "spool")
	require.NoError(r, r.server.AddFault(emulator.Fault{Rule: "request-quota"}))
	w := r.writer(writer.Config{SpoolDir: dir})
	for _, req := range requests {
		r.start(w, req)
	}
	time.Sleep(time.Second / 2)
	require.Error(r, w.Close(ended()))
	require.Equal(r, w.Stats().Points, w.Stats().Spooled)
	r.server.ClearFaults()
	return dir
}

func TestRestartSendsOldPointsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		dir := r.leave(fixture.Request(r.gauge(0, 10), r.gauge(0, 0)), fixture.Request(r.gauge(0, 20)))
		w := r.writer(writer.Config{SpoolDir: dir, MaxPoints: 1})
		r.write(w, r.gauge(0, 30))
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, []int64{0, 10, 20, 30}, r.values())
		assert.Equal(t, writer.Counts{Points: 4, Written: 4}, w.Stats().Counts)
		assert.Zero(t, w.Stats().SpoolBytes)
		assert.Zero(t, r.writer(writer.Config{SpoolDir: dir}).Stats().Points)
	})
}

func TestSpooledPointsOfAMetricKeepTheirOwnLabelKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		usual, other := r.gauge(0, 0), r.gauge(1, 0)
		other.Metric.Labels = map[string]string{"other": "x"}
		dir := r.leave(fixture.Request(usual, other))

		var lost []validate.Rule
		declared := &metric.MetricDescriptor{Type: usual.Metric.Type, MetricKind: usual.MetricKind, ValueType: usual.ValueType, Labels: []*label.LabelDescriptor{{Key: "id"}}}
		w := r.writer(writer.Config{
			SpoolDir: dir, OnLoss: func(l writer.Loss) { lost = append(lost, l.Rule) },
			Validate: validate.Config{Descriptors: []*metric.MetricDescriptor{declared}},
		})
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, []validate.Rule{"label-unknown"}, lost)
		assert.EqualValues(t, 1, w.Stats().Written)
	})
}

func TestSpoolRemembersWhatMayBeStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dir, crashed := newRig(t, hang), t.TempDir(), t.TempDir()
		w := r.writer(writer.Config{SpoolDir: dir})
		r.start(w, fixture.Request(r.gauge(0, 0), r.gauge(0, 10)))
		require.NoError(t, os.CopyFS(crashed, os.DirFS(dir)))
		time.Sleep(time.Second)
		require.Error(t, w.Close(ended()))

		r.server.ClearFaults()
		require.NoError(t, r.server.AddFault(emulator.Fault{Rule: "point-late"}))
		for dir, want := range map[string]writer.Counts{dir: {Points: 2, Unknown: 1, Rejected: 1}, crashed: {Points: 2, Unknown: 2}} {
			var lost []writer.Loss
			next := r.writer(writer.Config{SpoolDir: dir, OnLoss: func(l writer.Loss) { lost = append(lost, l) }})
			require.NoError(t, next.Close(t.Context()))
			assert.Equal(t, want, next.Stats().Counts)
			assert.Equal(t, -1, lost[0].Series)
			assert.True(t, proto.Equal(fixture.Request(r.gauge(0, 0)), lost[0].Request()))
		}
	})
}

func TestLongOutageSpillsAndRetriesUntilPointsAreTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Rule: "request-quota", Project: fixture.Project, For: 2 * time.Hour})
		w := r.writer(writer.Config{SpoolDir: t.TempDir(), MaxPoints: 100})
		r.wait(r.start(w, to("other", r.gauge(0, -10))))
		result := r.start(w, fixture.Request(append(r.gauges(1000), r.gauge(-1, -23*3600))...))
		assert.EqualValues(t, 500, r.wait(r.start(w, to("other", r.gauges(500)...))).Written)
		assert.Less(t, time.Since(r.began), time.Second, "neither Write nor the other project waited")
		assert.LessOrEqual(t, w.Stats().BufferedPoints, int64(100))
		assert.Equal(t, []string{"1000 rejected point-past"}, losses(r.wait(result)))
	})
}

func TestSpoolIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Rule: "request-quota", For: time.Minute})
		w := r.writer(writer.Config{SpoolDir: t.TempDir(), MaxSpoolBytes: 5000, FailWhenFull: true})
		result, err := w.Write(t.Context(), fixture.Request(r.gauges(1000)...))
		assert.ErrorIs(t, err, writer.ErrBufferFull)
		assert.InDelta(t, 4000, w.Stats().SpoolBytes, 1000)
		report := r.wait(result)
		assert.EqualValues(t, 1000, report.Written+w.Stats().Losses["buffer-full"])

		blocking := r.writer(writer.Config{SpoolDir: t.TempDir(), MaxSpoolBytes: 5000})
		assert.EqualValues(t, 1000, r.wait(r.start(blocking, to("other", r.gauges(1000)...))).Written)
	})
}

func TestDamagedRecordIsACountedLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		dir := r.leave(fixture.Request(r.gauge(0, 0)), fixture.Request(r.gauge(1, 0), r.gauge(2, 0)))
		data, err := os.ReadFile(spoolFile(dir))
		require.NoError(t, err)
		data[len(data)-1] ^= 1
		require.NoError(t, os.WriteFile(spoolFile(dir), data, 0o600))

		w := r.writer(writer.Config{SpoolDir: dir})
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, writer.Counts{Points: 3, Written: 1, Unknown: 2}, w.Stats().Counts)
		assert.Equal(t, map[validate.Rule]int64{"spool-lost": 2}, w.Stats().Losses)
		assert.Zero(t, r.writer(writer.Config{SpoolDir: dir}).Stats().Points)
	})
}

var freeze = flag.Bool("freeze", false, "write the spool that TestReleasedSpoolOpens keeps; only for a new format")

func TestReleasedSpoolOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, kept := newRig(t), fixture.Testdata("compat", "v1", "spool")
		first := []*timeSeries{r.gauge(0, 0), fixture.Histogram(1, r.began.Add(-time.Hour), r.began)}
		if *freeze {
			require.NoError(t, os.CopyFS(kept, os.DirFS(r.leave(fixture.Request(append(first, r.gauge(0, 10))...), to("other", r.gauge(2, 0))))))
			return
		}
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(kept)))
		w := r.writer(writer.Config{SpoolDir: dir, Repair: noRepairs})
		assert.Equal(t, []string{"0 dropped sampling-period"}, losses(r.write(w, r.gauge(0, 11))), "stored keys still match")
		require.NoError(t, w.Close(t.Context()))
		assert.EqualValues(t, 4, w.Stats().Written)
		assert.Equal(t, []int64{0, 10}, r.values())
		assert.True(t, proto.Equal(first[1].Points[0], r.server.Series(fixture.Project)[1].Points[0]))
		assert.Len(t, r.server.Series("other"), 1)
	})
}
