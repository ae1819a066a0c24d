package spool

import (
	"bufio"
	"fmt"
	"math/rand/v2"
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

func TestDrainedSpoolGivesItsSpaceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, _ := mustOpen(t, dir)
		s.SetMaxBytes(4 << 20)
		entries := entriesFor("p", 0, 200)
		var ids []uint64
		for range 1000 {
			ids = append(ids, mustAppend(t, s, "p", entries).ID)
		}
		full := folderBytes(t, dir)
		for i, id := range ids {
			s.Settle(id, ordinals(0, 200)...)
			if i == len(ids)/2 {
				waitForIdle()
				assert.Less(t, folderBytes(t, dir), full*3/4)
			}
		}
		waitForIdle()
		assert.LessOrEqual(t, folderBytes(t, dir), markerLength+idleSlack)
		s.mu.Lock()
		defer s.mu.Unlock()
		assert.Nil(t, s.timer, "nothing is left to run")
	})
}

func TestStuckPointsPinNoSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const bound = 1 << 18
		dir := t.TempDir()
		s, _ := mustOpen(t, dir)
		s.SetMaxBytes(bound)
		want := map[uint64]point{}
		for round := range 200 {
			entries := entriesFor("p", 200*round, 200)
			s.Settle(mustAppend(t, s, "p", entries).ID, ordinals(1, 200)...)
			want[entries[0].Sample.Digest] = point{"p", entries[0]}
			time.Sleep(settleDelay / 2)
			synctest.Wait()
			require.Less(t, folderBytes(t, dir), bound/2)
		}
		assert.Equal(t, recovered{points: want}, reopen(t, snapshot(t, dir)))
	})
}

func TestCompactionKeepsWhatIsKnownOfARecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, _ := mustOpen(t, dir)
		kept := mustAppend(t, s, "p", entriesFor("p", 0, 2))
		damaged := mustAppend(t, s, "p", entriesFor("p", 5000, 1))
		lastByte := s.log.newest.committed - 1
		large, err := s.Append(newRecord(recordHeader{entries: 1, live: bitmap{1}, unsure: bitmap{0}}, make([]byte, 2*idleSlack)))
		require.NoError(t, err)
		dir = snapshot(t, dir)
		files, first := readFolder(t, dir), segmentName(1, segmentSuffix)
		files[first] = flipped(files[first], int(8*lastByte))
		writeFolder(t, dir, files)

		s, _ = mustOpen(t, dir)
		s.Discard(large[0].ID)
		waitForIdle()
		require.NoFileExists(t, filepath.Join(dir, first))
		require.NoError(t, s.Close())
		s, contents := mustOpen(t, dir)
		assert.Equal(t, Contents{Records: []Header{kept, damaged}}, contents)
		assert.Equal(t, []int{0, 1}, unsureOrdinals(mustRead(t, s, kept.ID)), "the crash is remembered")
		_, err = s.Read(damaged.ID)
		assert.ErrorIs(t, err, ErrDamaged)
	})
}

// churn commits, replaces, settles, trims and compacts until it is killed. It prints each
// record that it has stored. The record's first point is never settled. Its state lists that
// point's value, and a checkpoint lists them all.
func churn(t *testing.T, first int) {
	var known []string
	s, _, err := Open(childDir, Options{Restore: func(state []byte) { known = append(known, strings.Fields(string(state))...) }})
	require.NoError(t, err)
	s.SetMaxBytes(1)
	for round := range 5000 {
		entries := entriesFor("p", first+400*round, 400)
		known = append(known, fmt.Sprint(entries[0].Sample.Digest))
		headers, err := commitAll(s, known[len(known)-1], entries[:200], entries[200:])
		require.NoError(t, err)
		require.NoError(t, s.Replace([]Replacement{{headers[0].ID, moved("p", entries[0])}}))
		fmt.Println(entries[0].Sample.Digest)
		s.Settle(headers[0].ID, ordinals(1, 200)...)
		s.Discard(headers[1].ID)
		if round%3 == 0 {
			slices.Sort(known)
			known = slices.Compact(known)
			checkpoint(t, s, strings.Join(known, " "))
		}
		s.maintain(false)
	}
}

func TestSlowKillLosesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("kills 40 processes")
	}
	if childDir != "" {
		var first int
		_, err := fmt.Fscan(os.Stdin, &first)
		require.NoError(t, err)
		churn(t, first)
		return
	}
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	var stored []uint64
	for run := range 40 {
		cmd := child(t, dir)
		cmd.Stdin = strings.NewReader(fmt.Sprintln(run * 4_000_000))
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		lines, killAfter := bufio.NewScanner(stdout), 1+random.IntN(20)
		for lines.Scan() {
			var digest uint64
			_, err := fmt.Sscan(lines.Text(), &digest)
			require.NoError(t, err, lines.Text())
			stored = append(stored, digest)
			if killAfter--; killAfter == 0 {
				time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
				require.NoError(t, cmd.Process.Kill())
			}
		}
		require.Error(t, cmd.Wait())

		got := reopen(t, snapshot(t, dir))
		require.Zero(t, got.lost)
		for _, digest := range stored {
			require.Greater(t, got.points[digest].entry.Sample.End, sampleTime.UnixMicro(), "point %d is there, as replaced", digest)
		}
		require.LessOrEqual(t, len(got.points), len(stored)+800*(run+1), "a kill brings back at most the records in progress")

		var firsts []string
		for digest := range got.points {
			if digest%400 == 0 {
				firsts = append(firsts, fmt.Sprint(digest))
			}
		}
		state := replay(t, snapshot(t, dir))
		require.False(t, state.damaged)
		listed := slices.Sorted(strings.FieldsSeq(strings.Join(state.state, " ")))
		require.ElementsMatch(t, firsts, slices.Compact(listed), "the state and the points agree")
	}
}
