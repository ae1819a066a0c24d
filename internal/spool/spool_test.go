package spool

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// everyField sets each field, and has each type of value.
func everyField() []Entry {
	text, flag, double := fixture.Gauge(1, sampleTime, 0), fixture.Gauge(2, sampleTime, 0), fixture.Gauge(3, sampleTime, 0)
	text.Points[0].Value.Value = &monitoringpb.TypedValue_StringValue{StringValue: "text"}
	flag.Points[0].Value.Value = &monitoringpb.TypedValue_BoolValue{BoolValue: true}
	double.Points[0].Value.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: -0.5}
	text.ValueType, flag.ValueType, double.ValueType, double.MetricKind = 0, 0, 0, 0
	text.Resource, flag.Metric.Labels = &monitoredres.MonitoredResource{Type: "global"}, map[string]string{"a": "b", "c": "d"}
	entries := []Entry{entryOf("p", fixture.Histogram(0, sampleTime.Add(-time.Hour), sampleTime)), entryOf("p", text), entryOf("p", flag), entryOf("p", double)}
	for i := range entries {
		entries[i].Ordinal = i
	}
	entries[0].Position, entries[1].Position = prepare.Position{Series: 7, Point: 3}, prepare.Position{Series: -1, Point: -1}
	entries[0].Tracked, entries[1].Followed, entries[2].ConflictsWithFirst, entries[3].Unsure = true, true, true, true
	return entries
}

func TestRecordsSurviveARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "new", "folder")
		s, contents := mustOpen(t, dir)
		assert.Zero(t, contents)
		project, given := "p", everyField()
		headers, err := appendEntriesTo(s, project, true, given, entriesFor(project, 0, 200))
		require.NoError(t, err)
		assert.Equal(t, Header{ID: 1, Points: 4, Bytes: minRecordBytes, Project: project, Service: true, Stored: time.Unix(0, time.Now().UnixNano()),
			Oldest: sampleTime.UnixMicro(), Newest: sampleTime.UnixMicro()}, headers[0])
		clear(given[0].Encoded.Head)
		require.NoError(t, s.Close())

		time.Sleep(time.Hour)
		s, contents = mustOpen(t, dir)
		assert.Equal(t, Contents{Records: headers}, contents)
		assert.Equal(t, everyField(), mustRead(t, s, headers[0].ID))
		assert.Equal(t, entriesFor(project, 0, 200), mustRead(t, s, headers[1].ID))
		assert.Greater(t, mustAppend(t, s, "p", everyField()).ID, headers[1].ID)
	})
}

func TestSizeIsWhatTheDiskTakes(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	h := mustAppend(t, s, "p", entriesFor("p", 0, 2000))
	assert.Equal(t, folderBytes(t, dir)-markerLength-int(firstRecord), h.Bytes)
}

func TestAppendRefusesWhatItCouldNotReadBack(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	for _, bad := range [][]Entry{nil, {{}, {}}, {{Ordinal: -1}}, {{Ordinal: maxEntries}}} {
		_, err := appendEntriesTo(s, "p", false, everyField(), bad)
		assert.ErrorContains(t, err, "distinct ordinals")
	}
	_, err := appendEntriesTo(s, strings.Repeat("p", maxHeader), false, everyField())
	assert.ErrorContains(t, err, "too long")
	require.NoError(t, s.Close())
	_, err = appendEntriesTo(s, "p", false, everyField())
	assert.ErrorIs(t, err, fs.ErrClosed)
	assert.Empty(t, reopen(t, dir).points)
}

func TestSettlementsAreWrittenSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, _ := mustOpen(t, dir)
		entries := entriesFor("p", 0, 20)
		partial, discarded := mustAppend(t, s, "p", entries), mustAppend(t, s, "p", entriesFor("p", 20, 5))
		s.Settle(partial.ID, ordinals(0, 17)...)
		s.Settle(partial.ID, 3, -1, 5000) // repeated, and not in the record
		s.Discard(discarded.ID)
		s.Settle(999, 0)
		time.Sleep(settleDelay)
		synctest.Wait()
		_, contents := mustOpen(t, snapshot(t, dir))
		partial.Points = 3
		assert.Equal(t, Contents{Records: []Header{partial}}, contents)
	})
}

func TestOnlyACrashMakesUnmarkedEntriesUnsure(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	id := mustAppend(t, s, "p", entriesFor("p", 0, 3)).ID
	killedAfterAppend := snapshot(t, dir)
	s.MarkUnsure(id, 1)
	require.NoError(t, s.Close())

	s, _ = mustOpen(t, dir)
	killedBeforeRead := snapshot(t, dir)
	mustRead(t, s, id)
	killedAfterRead := snapshot(t, dir)
	require.NoError(t, s.Close())

	for dir, want := range map[string][]int{dir: {1}, killedBeforeRead: {1}, killedAfterAppend: {0, 1, 2}, killedAfterRead: {0, 1, 2}} {
		for range 2 { // a clean run does not forget the crash before it
			s, _ = mustOpen(t, dir)
			assert.Equal(t, want, unsureOrdinals(mustRead(t, s, id)))
			require.NoError(t, s.Close())
		}
	}
}

func TestReplaceIsDurableAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, _ := mustOpen(t, dir)
		entries := entriesFor("p", 0, 4)
		h := mustAppend(t, s, "p", entries)
		mustAppend(t, s, "p", entriesFor("p", 4, 1))
		s.Settle(h.ID, 0)
		s.MarkUnsure(h.ID, 2)
		time.Sleep(time.Millisecond)
		entries[2] = moved("p", entries[2])
		require.NoError(t, s.Replace([]Replacement{{h.ID, entries[2]}, {h.ID, entries[0]}, {999, entries[1]}}))

		killed, contents := mustOpen(t, snapshot(t, dir))
		h.Points, h.Newest = 3, entries[2].Sample.End
		assert.Equal(t, h, contents.Records[0], "the record keeps its place and time")
		assert.Equal(t, entries[2], recoverAll(t, killed, contents).points[2].entry)
		entries[2].Unsure = true
		assert.Equal(t, entries[1:], mustRead(t, s, h.ID))

		s.Settle(h.ID, 1, 2, 3)
		require.NoError(t, s.Close())
		assert.Len(t, reopen(t, dir).points, 1, "the old copy does not come back")
	})
}

func TestLaterOfTwoCopiesCounts(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	entries := entriesFor("p", 0, 2)
	id := mustAppend(t, s, "p", entries).ID
	require.NoError(t, s.Close())
	before := readFolder(t, dir)
	s, _ = mustOpen(t, dir)
	entries[1] = moved("p", entries[1])
	require.NoError(t, s.Replace([]Replacement{{id, entries[1]}}))

	// This is a crash between the new copy's sync and the old copy's removal.
	killed := snapshot(t, dir)
	first := segmentName(1, segmentSuffix)
	require.NoError(t, os.WriteFile(filepath.Join(killed, first), before[first], 0o600))
	assert.Equal(t, recovered{points: map[uint64]point{0: {"p", entries[0]}, 1: {"p", entries[1]}}}, reopen(t, killed))
	assert.NoFileExists(t, filepath.Join(killed, first))
}

func TestConcurrentUse(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	s.SetMaxBytes(1)
	const writers, rounds = 8, 20
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			for round := range rounds {
				entries := entriesFor("p", 10*(w*rounds+round), 10)
				headers, err := appendEntriesTo(s, "p", false, entries)
				if !assert.NoError(t, err) {
					return
				}
				got, err := s.Read(headers[0].ID)
				assert.NoError(t, err)
				assert.Equal(t, entries, got)
				s.Settle(headers[0].ID, ordinals(1, 10)...)
				s.maintain(false)
			}
		})
	}
	group.Wait()
	require.NoError(t, s.Close())
	assert.Len(t, reopen(t, dir).points, writers*rounds)
}

func TestFolderHasOneOwner(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	_, _, err := Open(dir, Options{})
	assert.ErrorContains(t, err, "in use by another writer")
	require.NoError(t, s.Close())
	mustOpen(t, dir)
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "spool")
	s, _ := mustOpen(t, dir)
	mustAppend(t, s, "p", everyField())
	for _, name := range []string{".", markerName, segmentName(1, segmentSuffix)} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, name)
	}
}

func BenchmarkAppendAndSettle(b *testing.B) {
	s, _ := mustOpen(b, b.TempDir())
	records, all := [][]Entry{entriesFor("p", 0, 200)}, ordinals(0, 200)
	b.ReportAllocs()
	for b.Loop() {
		headers, err := appendEntriesTo(s, "p", false, records...)
		require.NoError(b, err)
		s.Settle(headers[0].ID, all...)
	}
}

// BenchmarkWriteAndSync is the floor for BenchmarkAppendAndSettle.
func BenchmarkWriteAndSync(b *testing.B) {
	file, err := os.Create(filepath.Join(b.TempDir(), "file"))
	require.NoError(b, err)
	s, _ := mustOpen(b, b.TempDir())
	record, err := s.Encode("p", false, entriesFor("p", 0, 200))
	require.NoError(b, err)
	for b.Loop() {
		_, err := file.Write(record.body)
		require.NoError(b, err)
		require.NoError(b, file.Sync())
	}
	require.NoError(b, file.Close())
}
