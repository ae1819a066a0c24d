package spool

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleRecordPoints = 3

// sampleProjects differ in one bit.
var sampleProjects = [...]string{"shop-a", "shop-c"}

// sample returns the files of a spool of two segments, and its live points. Some records are
// partly settled, some wholly, and one is replaced. The second segment is left in use.
func sample(t *testing.T) (map[string][]byte, map[uint64]point) {
	dir, truth := t.TempDir(), map[uint64]point{}
	s, _ := mustOpen(t, dir)
	for i := range 8 {
		if i == 4 {
			require.NoError(t, s.Close())
			s, _ = mustOpen(t, dir)
		}
		project := sampleProjects[i%2]
		entries := entriesFor(project, i*sampleRecordPoints, sampleRecordPoints)
		id, settled := mustAppend(t, s, project, entries).ID, i%(sampleRecordPoints+1)
		s.Settle(id, ordinals(0, settled)...)
		if i == 5 {
			entries[2] = moved(project, entries[2])
			require.NoError(t, s.Replace([]Replacement{{id, entries[2]}}))
		}
		for _, e := range entries[settled:] {
			truth[e.Sample.Digest] = point{project, e}
		}
	}
	s.maintain(false)
	return readFolder(t, dir), truth
}

func withFile(files map[string][]byte, name string, data []byte) map[string][]byte {
	files = maps.Clone(files)
	files[name] = data
	return files
}

func flipped(data []byte, bit int) []byte {
	data = bytes.Clone(data)
	data[bit/8] ^= 1 << (bit % 8)
	return data
}

// requireNothingFalse checks that each point is unchanged and in its project, and that no count is too high.
func requireNothingFalse(t *testing.T, truth map[uint64]point, got recovered, where ...any) {
	t.Helper()
	for digest, p := range got.points {
		require.Equal(t, truth[digest], p, where...)
	}
	require.LessOrEqual(t, len(got.points)+got.lost, len(truth), where...)
}

// flipBytes flips a seeded bit in every step'th byte of each file.
func flipBytes(t *testing.T, step int) {
	files, truth := sample(t)
	dir, random := filepath.Join(t.TempDir(), "spool"), rand.New(rand.NewPCG(3, 4))
	flips, losses := 0, 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		data := files[name]
		for at := 0; at < len(data); at += step {
			if name == markerName && at >= firstListing+2*listingLength {
				at += 100 // the rest is padding
			}
			writeFolder(t, dir, withFile(files, name, flipped(data, 8*min(at, len(data)-1)+random.IntN(8))))
			got := reopen(t, dir)
			requireNothingFalse(t, truth, got, "%s, byte %d", name, at)
			require.Len(t, truth, len(got.points)+got.lost, "every point is counted: %s, byte %d", name, at)
			require.LessOrEqual(t, got.lost, sampleRecordPoints, "%s, byte %d", name, at)
			flips, losses = flips+1, losses+min(got.lost, 1)
		}
	}
	require.Positive(t, losses)
	t.Logf("%d flips, of which %d cost a record", flips, losses)
}

func TestFlippedBitCostsAtMostOneRecord(t *testing.T) { flipBytes(t, 61) }

func TestSlowFlippedBitInEveryByte(t *testing.T) {
	if testing.Short() {
		t.Skip("opens thousands of spools")
	}
	flipBytes(t, 1)
}

func TestHeavyDamageIsCountedOnce(t *testing.T) {
	files, truth := sample(t)
	dir, name := filepath.Join(t.TempDir(), "spool"), segmentName(1, segmentSuffix)
	for at := int(firstRecord); at < len(files[name])-512; at += 50 {
		zeroed := bytes.Clone(files[name])
		clear(zeroed[at : at+512])
		for _, data := range [][]byte{zeroed, files[name][:at]} {
			writeFolder(t, dir, withFile(files, name, data))
			s, contents := mustOpen(t, dir)
			got := recoverAll(t, s, contents)
			requireNothingFalse(t, truth, got, "byte %d", at)
			assert.True(t, got.damaged, "byte %d", at)
			assert.Len(t, truth, len(got.points)+got.lost, "byte %d", at)
			require.NoError(t, s.Close())
			assert.Equal(t, got.lost-contents.LostPoints, reopen(t, dir).lost, "byte %d", at)
		}
	}
}

func TestLostMarkerOrSummaryCostsNoPoint(t *testing.T) {
	files, truth := sample(t)
	dir, name := filepath.Join(t.TempDir(), "spool"), segmentName(1, segmentSuffix)
	for _, files := range []map[string][]byte{
		withFile(files, markerName, bytes.Repeat([]byte("x"), 50_000)),
		withFile(files, markerName, files[markerName][:50]),
		withFile(files, name, append(make([]byte, firstRecord), files[name][firstRecord:]...)),
	} {
		writeFolder(t, dir, files)
		assert.Equal(t, recovered{points: truth, damaged: true}, reopen(t, dir))
		assert.Equal(t, recovered{points: truth}, reopen(t, dir), "it was repaired")
	}
}

func TestInterruptedAppendIsNoDamage(t *testing.T) {
	dir, name := t.TempDir(), segmentName(1, segmentSuffix)
	s, _ := mustOpen(t, dir)
	mustAppend(t, s, "p", entriesFor("p", 0, 2))
	before := readFolder(t, dir)
	mustAppend(t, s, "p", entriesFor("p", 2, 2))
	tail := readFolder(t, dir)[name][len(before[name]):]

	dir = filepath.Join(t.TempDir(), "spool")
	check := func(tail []byte, points int) {
		writeFolder(t, dir, withFile(before, name, slices.Concat(before[name], tail)))
		for range 2 {
			got := reopen(t, dir)
			require.Equal(t, recovered{points: got.points}, got)
			require.Len(t, got.points, points)
		}
	}
	for cut := 0; cut < len(tail)-8; cut += 37 {
		check(tail[:cut], 2)
		// After a power cut, the file may have its length but not its bytes.
		check(slices.Concat(tail[:cut], make([]byte, len(tail)-cut)), 2)
	}
	check(tail, 4) // it was synced, but the summary was not
	writeFolder(t, dir, withFile(before, segmentName(2, segmentSuffix), nil))
	assert.False(t, reopen(t, dir).damaged)
}

func TestHeaderInsideABodyIsNotARecord(t *testing.T) {
	header := newRecord(recordHeader{id: 9, project: "other", entries: 1, live: bitmap{1}, unsure: bitmap{0}}, nil).header
	dir, name := t.TempDir(), segmentName(1, segmentSuffix)
	s, _ := mustOpen(t, dir)
	outer := header
	outer.id = 0
	_, err := s.Append(newRecord(outer, header.appendCopies(nil, firstRecord)))
	require.NoError(t, err)
	files := readFolder(t, dir)
	clear(files[name][firstRecord:][:2*headerLength(files[name][firstRecord:])])
	dir = filepath.Join(t.TempDir(), "spool")
	writeFolder(t, dir, files)
	_, contents := mustOpen(t, dir)
	assert.Equal(t, Contents{LostPoints: 1, Damaged: true}, contents)
}

func FuzzDecodeEntries(f *testing.F) {
	f.Add(appendEntries(nil, everyField()), uint8(4))
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		if entries, err := decodeEntries(body, int(count)); err == nil {
			again, err := decodeEntries(appendEntries(nil, entries), int(count))
			require.NoError(t, err)
			assert.Equal(t, entries, again)
		}
	})
}
