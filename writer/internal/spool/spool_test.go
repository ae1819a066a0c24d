package spool

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// everyField sets each field, and repeats and changes the ones that entries may share.
func everyField() []Entry {
	return []Entry{
		{
			Series: 7, Point: 3, Head: []byte("head"), Body: []byte("body"), KeyHi: math.MaxUint64, KeyLo: 2, Metric: "a", Labels: []string{"x", "y"},
			Resource: 4, Digest: 5, Start: -6, End: math.MaxInt64, Kind: 3, ValueType: 5, Anonymous: true,
		},
		{Ordinal: 1, Series: -1, Point: -1, Head: []byte{0}, Body: []byte{1}, Metric: "a", Labels: []string{"x", "y"}, Followed: true},
		{Ordinal: 2, Head: []byte{2}, Body: []byte{3}, Metric: "b", ConflictsWithFirst: true},
		{Ordinal: 3, Head: []byte{4}, Body: []byte{5}, Labels: []string{""}, Unsure: true},
	}
}

func TestRecordsSurviveARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "new", "folder")
		s, contents := mustOpen(t, dir)
		assert.Zero(t, contents)
		project, given := strings.Repeat("long", 100), everyField()
		headers, err := s.Append(project, true, [][]Entry{given, entriesFor(project, 0, 200)})
		require.NoError(t, err)
		assert.Equal(t, Header{ID: 1, Points: 4, Bytes: sizeOf(given), Project: project, Service: true, Stored: time.Unix(0, time.Now().UnixNano())}, headers[0])
		clear(given[0].Head)
		require.NoError(t, s.Close())

		time.Sleep(time.Hour)
		s, contents = mustOpen(t, dir)
		assert.Equal(t, Contents{Records: headers}, contents)
		assert.Equal(t, everyField(), mustRead(t, s, headers[0].ID))
		assert.Equal(t, entriesFor(project, 0, 200), mustRead(t, s, headers[1].ID))
		assert.Greater(t, mustAppend(t, s, "p", everyField()).ID, headers[1].ID)
	})
}

func TestSizeIsALittleMoreThanTheDiskTakes(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	h := mustAppend(t, s, "p", entriesFor("p", 0, 200))
	taken := folderBytes(t, dir) - markerLength
	assert.Greater(t, h.Bytes, taken)
	assert.Less(t, h.Bytes, taken*3/2)
}

func TestAppendRefusesWhatItCouldNotReadBack(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	for _, bad := range [][]Entry{nil, {{}, {}}, {{Ordinal: -1}}, {{Ordinal: maxEntries}}} {
		_, err := s.Append("p", false, [][]Entry{everyField(), bad})
		assert.ErrorContains(t, err, "distinct ordinals")
	}
	_, err := s.Append(strings.Repeat("p", maxHeader), false, [][]Entry{everyField()})
	assert.ErrorContains(t, err, "too long")
	require.NoError(t, s.Close())
	_, err = s.Append("p", false, [][]Entry{everyField()})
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
		partial.Points, partial.Bytes = 3, sizeOf(entries[17:])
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
		entries[2].Body, entries[2].End = []byte("repaired"), 42
		require.NoError(t, s.Replace([]Replacement{{h.ID, entries[2]}, {h.ID, entries[0]}, {999, entries[1]}}))

		killed, contents := mustOpen(t, snapshot(t, dir))
		h.Points, h.Bytes = 3, sizeOf(entries[1:])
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
	entries[1].End++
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
				headers, err := s.Append("p", false, [][]Entry{entries})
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
	_, _, err := Open(dir)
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
		headers, err := s.Append("p", false, records)
		require.NoError(b, err)
		s.Settle(headers[0].ID, all...)
	}
}

// BenchmarkWriteAndSync is the floor for BenchmarkAppendAndSettle.
func BenchmarkWriteAndSync(b *testing.B) {
	file, err := os.Create(filepath.Join(b.TempDir(), "file"))
	require.NoError(b, err)
	data := appendEntries(nil, entriesFor("p", 0, 200))
	for b.Loop() {
		_, err := file.Write(data)
		require.NoError(b, err)
		require.NoError(b, file.Sync())
	}
	require.NoError(b, file.Close())
}
