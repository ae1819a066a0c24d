package spool

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// commitAll stores state with records of project "p".
func commitAll(s *Spool, state string, all ...[]Entry) (headers []Header, err error) {
	s.Begin(Commit{
		Records: func() ([]Record, error) { return encodeAll(s, "p", false, all...) },
		State:   []byte(state),
		Stored:  func(stored []Header, failure error) { headers, err = stored, failure },
	})()
	return headers, err
}

func commitState(s *Spool, state string) error {
	_, err := commitAll(s, state)
	return err
}

// replayed is what an owner would learn from a folder.
type replayed struct {
	state   []string
	damaged bool
	points  int
}

func replay(t testing.TB, dir string) (r replayed) {
	t.Helper()
	s, contents, err := Open(dir, Options{Restore: func(state []byte) { r.state = append(r.state, string(state)) }})
	require.NoError(t, err)
	r.damaged, r.points = contents.StateDamaged, len(recoverAll(t, s, contents).points)
	assert.Equal(t, r.damaged, s.NeedsState())
	require.NoError(t, s.Close())
	return r
}

// runs stores each record of state in a segment of its own, with one point.
func runs(t *testing.T, states ...string) (dir string) {
	dir = t.TempDir()
	for i, state := range states {
		s, _ := mustOpen(t, dir)
		_, err := commitAll(s, state, entriesFor("p", i, 1))
		require.NoError(t, err)
		require.NoError(t, s.Close())
	}
	return dir
}

// checkpoint replaces all state with one record.
func checkpoint(t *testing.T, s *Spool, state string) {
	mark := s.MarkState()
	require.NoError(t, commitState(s, state))
	s.TrimState(mark)
}

func TestTornCommitIsWholeOrAbsent(t *testing.T) {
	dir, name := t.TempDir(), segmentName(1, segmentSuffix)
	s, _ := mustOpen(t, dir)
	require.NoError(t, commitState(s, "a"))
	before := readFolder(t, dir)
	_, err := commitAll(s, "b", entriesFor("p", 0, 2), entriesFor("p", 2, 2))
	require.NoError(t, err)
	tail := readFolder(t, dir)[name][len(before[name]):]

	dir = filepath.Join(t.TempDir(), "spool")
	without, whole := replayed{state: []string{"a"}}, replayed{state: []string{"a", "b"}, points: 4}
	replayWith := func(tail []byte) replayed {
		writeFolder(t, dir, withFile(before, name, slices.Concat(before[name], tail)))
		got := replay(t, dir)
		require.Equal(t, got, replay(t, dir), "a second start agrees")
		return got
	}
	for cut := 0; cut < len(tail); cut += 23 {
		require.Equal(t, without, replayWith(tail[:cut]), "cut at %d", cut)
		// A power cut may keep a later page and not an earlier one.
		holed := slices.Clone(tail)
		clear(holed[cut:min(cut+150, len(tail))])
		require.Contains(t, []replayed{without, whole}, replayWith(holed), "hole at %d", cut)
	}
	assert.Equal(t, whole, replayWith(tail))
}

func TestCommitsAreStoredInTheOrderOfBegin(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	var order []string
	var waits []func()
	for _, state := range []string{"a", "b", "c"} {
		given := []byte(state)
		waits = append(waits, s.Begin(Commit{
			Records: func() ([]Record, error) { return nil, nil }, State: given, Stored: func([]Header, error) { order = append(order, state) },
		}))
		clear(given)
	}
	for _, wait := range slices.Backward(waits) {
		wait()
	}
	assert.Equal(t, []string{"a", "b", "c"}, order)
	assert.Equal(t, replayed{state: order}, replay(t, snapshot(t, dir)))
}

func TestHalfDeletedStateIsNotReplayed(t *testing.T) {
	dir := runs(t, "a", "b")
	s, contents := mustOpen(t, dir)
	s.Discard(contents.Records[0].ID) // so the first segment goes, and the second stays
	checkpoint(t, s, "all")
	assert.Equal(t, []string{"a", "b", "all"}, replay(t, snapshot(t, dir)).state, "the trim is not durable yet")
	require.NoError(t, s.Close())
	assert.NoFileExists(t, filepath.Join(dir, segmentName(1, segmentSuffix)))
	assert.Equal(t, replayed{state: []string{"all"}, points: 1}, replay(t, dir))
}

func TestLostStateIsReportedUntilItIsTrimmed(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"deleted":   os.Remove,
		"emptied":   func(path string) error { return os.Truncate(path, 0) },
		"cut short": func(path string) error { return os.Truncate(path, firstRecord+10) },
	} {
		for lost := range 3 {
			states := []string{"a", "b", "c"}
			dir := runs(t, states...)
			require.NoError(t, spoil(filepath.Join(dir, segmentName(uint64(lost+1), segmentSuffix))))
			s, contents := mustOpen(t, dir)
			assert.Equal(t, 1, contents.LostPoints, name)
			require.NoError(t, s.Close())
			assert.Zero(t, reopen(t, dir).lost, "%s: it is counted once", name)
			assert.Equal(t, replayed{state: slices.Delete(states, lost, lost+1), damaged: true, points: 2}, replay(t, dir), name)

			s, _ = mustOpen(t, dir)
			checkpoint(t, s, "all")
			assert.False(t, s.NeedsState())
			require.NoError(t, s.Close())
			assert.Equal(t, replayed{state: []string{"all"}, points: 2}, replay(t, dir), name)
		}
	}
}

func TestFlippedBitInStateIsNeverSilent(t *testing.T) {
	original := runs(t, "old")
	s, _ := mustOpen(t, original)
	checkpoint(t, s, "first")
	require.NoError(t, commitState(s, "second"))
	require.NoError(t, s.Close())
	files, dir, damaged := readFolder(t, original), filepath.Join(t.TempDir(), "spool"), 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for at := 0; at < min(len(files[name]), firstListing+2*listingLength); at += 5 {
			if name == markerName && files[name][at] == 0 && at%markerSector > 2*listingLength {
				continue
			}
			writeFolder(t, dir, withFile(files, name, flipped(files[name], 8*at+at%8)))
			if got := replay(t, dir); got.damaged {
				require.Contains(t, [][]string{{"first"}, {"second"}}, got.state, "%s, byte %d", name, at)
				damaged++
			} else {
				require.Equal(t, []string{"first", "second"}, got.state, "%s, byte %d", name, at)
			}
		}
	}
	assert.Positive(t, damaged)
}

func TestLostManifestReplaysOnlyAnUnbrokenRun(t *testing.T) {
	dir := runs(t, "a", "b", "c")
	s, contents := mustOpen(t, dir)
	s.Discard(contents.Records[1].ID)
	checkpoint(t, s, "all")
	require.NoError(t, s.Close())
	require.NoError(t, os.Remove(filepath.Join(dir, markerName)))
	assert.Equal(t, replayed{state: []string{"c", "all"}, damaged: true, points: 2}, replay(t, dir))
}

func TestCompactionSeldomCopiesState(t *testing.T) {
	for _, stateBytes := range []int{10, 1000, 20_000} {
		synctest.Test(t, func(t *testing.T) {
			dir, entries := t.TempDir(), entriesFor("p", 0, 400)
			s, _ := mustOpen(t, dir)
			s.SetMaxBytes(1)
			var want []string
			given, written, seen := 0, map[*segment]int64{}, 0
			for i := range 300 {
				want = append(want, fmt.Sprint(i, strings.Repeat("x", stateBytes)))
				headers, err := commitAll(s, want[i], entries)
				require.NoError(t, err)
				given += headers[0].Bytes + len(want[i]) + 2*stateHeaderLength
				s.Discard(headers[0].ID)
				time.Sleep(2 * idleDelay)
				synctest.Wait()
				for _, segment := range s.log.segments {
					written[segment] = segment.committed - firstRecord
				}
			}
			for _, n := range written {
				seen += int(n)
			}
			assert.Less(t, seen, given*3/2, "with %d bytes of state", stateBytes)
			assert.Less(t, folderBytes(t, dir), 3*300*(stateBytes+2*stateHeaderLength)+2*idleSlack)
			assert.Equal(t, replayed{state: want}, replay(t, snapshot(t, dir)), "state that has moved keeps its order")

			checkpoint(t, s, "all")
			waitForIdle()
			assert.Less(t, folderBytes(t, dir), idleSlack)
		})
	}
}

func TestBacklogIsSeldomCopiedAsItsStateIsTrimmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, entries, state := t.TempDir(), entriesFor("p", 0, 400), strings.Repeat("x", 10_000)
		s, _ := mustOpen(t, dir)
		s.SetMaxBytes(1 << 20)
		backlog, given, written := 0, 0, map[*segment]int64{}
		for i := range 600 {
			mark := s.MarkState()
			headers, err := commitAll(s, state, entries)
			require.NoError(t, err)
			if backlog, given = backlog+headers[0].Bytes, given+headers[0].Bytes+len(state); i%30 == 29 {
				s.TrimState(mark)
			}
			time.Sleep(settleDelay)
			synctest.Wait()
			for _, segment := range s.log.segments {
				written[segment] = segment.committed
			}
		}
		copied := -given
		for _, n := range written {
			copied += int(n)
		}
		assert.Less(t, copied, 2*backlog)
		waitForIdle()
		assert.Less(t, folderBytes(t, dir), backlog*5/4+idleSlack+3*len(state))
	})
}
