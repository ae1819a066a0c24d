package spool

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

const samplePageSize = 1024

func updateBolt(t *testing.T, dir string, updates ...func(*bolt.Tx) error) {
	db, err := bolt.Open(filepath.Join(dir, markerName), 0o600, &bolt.Options{PageSize: samplePageSize, NoSync: true, FreelistType: bolt.FreelistMapType})
	require.NoError(t, err)
	for _, update := range updates {
		require.NoError(t, db.Update(update))
	}
	require.NoError(t, db.Close())
}

func putMeta(key, value string) func(*bolt.Tx) error {
	return func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
		return errors.Join(err, meta.Put([]byte(key), []byte(value)))
	}
}

func format1Item(t *testing.T, id uint64, project string, entries []Entry) (key, value []byte) {
	var stored []format1Entry
	for _, e := range entries {
		stored = append(stored, format1Entry{
			Ordinal: e.Ordinal, Series: e.Position.Series, Head: e.Encoded.Head, Body: e.Encoded.Body, KeyHi: e.Sample.Key.Hi, KeyLo: e.Sample.Key.Lo, End: e.Sample.End,
		})
	}
	var encoded bytes.Buffer
	require.NoError(t, gob.NewEncoder(&encoded).Encode(stored))
	value = binary.BigEndian.AppendUint32(encoded.Bytes(), crc32.Checksum(encoded.Bytes(), castagnoli))
	key, err := binary.Append(nil, binary.BigEndian, format1Key{ID: id, Points: uint32(len(entries)), Bytes: uint32(len(entries) * 2 * format1EntryOverhead)})
	require.NoError(t, err)
	return append(key, project...), value
}

// format1Sample writes a spool as format 1 did, and returns its live points. Its free pages
// and its older meta page still hold records that are settled.
func format1Sample(t *testing.T, dir string) map[uint64]point {
	truth := map[uint64]point{}
	updates := []func(*bolt.Tx) error{putMeta(versionKey, "1"), putMeta(unsureKey, "1")}
	var settlements []func(*bolt.Tx) error
	for i := range 30 {
		project := sampleProjects[i%2]
		entries := entriesFor(project, i*sampleRecordPoints, sampleRecordPoints)
		key, value := format1Item(t, uint64(i+1), project, entries)
		updates = append(updates, func(tx *bolt.Tx) error {
			records, err := tx.CreateBucketIfNotExists([]byte(recordsBucket))
			records.FillPercent = 1
			return errors.Join(err, records.Put(key, value))
		})
		if i%3 == 2 {
			settlements = append(settlements, func(tx *bolt.Tx) error { return tx.Bucket([]byte(recordsBucket)).Delete(key) })
			continue
		}
		for _, e := range entries {
			truth[e.Sample.Digest] = point{project, e}
		}
	}
	updateBolt(t, dir, append(updates, settlements...)...)
	return truth
}

func TestMigrationKeepsOrderAndWhatIsUnsure(t *testing.T) {
	for _, crashed := range []bool{false, true} {
		dir := t.TempDir()
		truth := format1Sample(t, dir)
		if crashed {
			updateBolt(t, dir, putMeta(openKey, "\x01"))
		}
		s, contents := mustOpen(t, dir)
		assert.Equal(t, recovered{points: truth}, recoverAll(t, s, contents))
		for i, h := range contents.Records {
			first := mustRead(t, s, h.ID)[0]
			assert.EqualValues(t, (i+i/2)*sampleRecordPoints, first.Sample.Digest)
			assert.Equal(t, crashed || i == 0, first.Unsure)
		}
	}
}

func TestMigrationSurvivesACrashAtEachStep(t *testing.T) {
	dir := t.TempDir()
	truth := format1Sample(t, dir)
	old := readFolder(t, dir)[markerName]
	reopen(t, dir)
	segment := readFolder(t, dir)[segmentName(1, segmentSuffix)]
	for step, files := range map[string][2][]byte{
		"copying":           {old, segment[:len(segment)/2]},
		"copied":            {old, segment},
		"sector written":    {append(marker(version)[:markerSector], old[markerSector:]...), segment},
		"old records cut":   {marker(version)[:markerSector], segment},
		"before the rename": {marker(version), segment},
	} {
		writeFolder(t, dir, map[string][]byte{markerName: files[0], segmentName(1, migratedSuffix): files[1]})
		assert.Equal(t, recovered{points: truth}, reopen(t, dir), step)
		assert.Equal(t, markerLength+len(segment), folderBytes(t, dir), step)
	}
}

func TestFormat1FileJoinsExistingSegments(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	mustAppend(t, s, "p", entriesFor("p", 1000, 1))
	require.NoError(t, s.Close())
	require.NoError(t, os.Remove(filepath.Join(dir, markerName)))
	truth := format1Sample(t, dir)
	assert.Len(t, reopen(t, dir).points, len(truth)+1)
}

// format1Structure returns the offsets of the bytes that no checksum covers, and of the meta
// pages: each page's header, elements and keys.
func format1Structure(data []byte) (offsets []int) {
	add := func(from, length int) { offsets = append(offsets, ordinals(from, from+length)...) }
	for at := 0; at < len(data); at += samplePageSize {
		var page boltPage
		if _, _ = binary.Decode(data[at:], binary.NativeEndian, &page); page.ID != uint64(at/samplePageSize) {
			continue
		}
		if page.Flags != leafPageFlag || bytes.Contains(data[at:at+samplePageSize], []byte(recordsBucket)) {
			add(at, len(bytes.TrimRight(data[at:at+samplePageSize], "\x00")))
			continue
		}
		add(at, boltPageSize+int(page.Count)*boltElementSize)
		for i := range int(page.Count) {
			var leaf boltLeaf
			element := at + boltPageSize + i*boltElementSize
			_, _ = binary.Decode(data[element:], binary.NativeEndian, &leaf)
			add(element+int(leaf.Position), int(leaf.KeySize))
		}
	}
	return offsets
}

func flipFormat1(t *testing.T, flips int) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(5, 6))
	truth := format1Sample(t, dir)
	data := readFolder(t, dir)[markerName]
	structure := format1Structure(data)
	var refused, whole int
	for i := range flips {
		at := structure[random.IntN(len(structure))]
		if i%10 == 0 {
			at = random.IntN(len(data))
		}
		bit := 8*at + random.IntN(8)
		damaged := map[string][]byte{markerName: flipped(data, bit)}
		writeFolder(t, dir, damaged)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s, contents, err := Open(dir, Options{})
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20), "bit %d", bit)
		if err != nil {
			require.Regexp(t, "is damaged|upgrade tsgate", err.Error(), "bit %d", bit)
			require.Equal(t, damaged, readFolder(t, dir), "a refused file is left alone: bit %d", bit)
			refused++
			continue
		}
		got := recoverAll(t, s, contents)
		require.NoError(t, s.Close())
		requireNothingFalse(t, truth, got, "bit %d", bit)
		if len(got.points) == len(truth) {
			whole++
		} else {
			require.True(t, got.damaged, "a loss is never silent: bit %d", bit)
		}
	}
	require.Greater(t, whole, flips/2)
	t.Logf("%d flips: %d cost no point, %d were refused", flips, whole, refused)
}

func TestFlippedBitInFormat1(t *testing.T) { flipFormat1(t, 20) }

func TestSlowFlippedBitsInFormat1(t *testing.T) {
	if testing.Short() {
		t.Skip("migrates thousands of spools")
	}
	flipFormat1(t, 2000)
}

func TestFormat1RootThatLeadsToAnotherPageIsNoticed(t *testing.T) {
	dir := t.TempDir()
	truth := format1Sample(t, dir)
	data := readFolder(t, dir)[markerName]
	old, err := openFormat1(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	bucket, _ := old.find(old.buckets, recordsBucket)
	for page := range old.meta.Pages {
		binary.NativeEndian.PutUint64(data[bucket.valueAt:], page)
		f, err := openFormat1(bytes.NewReader(data), int64(len(data)))
		require.NoError(t, err)
		points := 0
		err = f.forEachRecord(func(_ recordHeader, entries []Entry) error {
			points += len(entries)
			return nil
		})
		assert.Equal(t, points != len(truth), err != nil || f.damaged, "page %d", page)
	}
}

func TestFormat1ProjectIsRepairedOrItsPointsAreLost(t *testing.T) {
	dir := t.TempDir()
	truth := format1Sample(t, dir)
	data := readFolder(t, dir)[markerName]
	rename := func(to string) recovered {
		writeFolder(t, dir, map[string][]byte{markerName: bytes.ReplaceAll(data, []byte(sampleProjects[0]), []byte(to))})
		return reopen(t, dir)
	}
	assert.Equal(t, recovered{points: truth, damaged: true}, rename(sampleProjects[1]))
	got := rename("others")
	requireNothingFalse(t, truth, got)
	assert.Equal(t, len(truth)/2, got.lost)
}

func TestFormat1KeyThatLeftOutAProjectNumberIsRenewed(t *testing.T) {
	ts := fixture.Gauge(0, fixture.Now(), 0)
	delete(ts.Resource.Labels, "project_id")
	old := series.KeyOf("shop", ts)
	ts.Resource.Labels["project_id"] = "123456"
	entry := entryOf("shop", ts)
	renewed := entry.Sample.Key
	require.NotEqual(t, old, renewed)
	entry.Sample.Key = old
	dir := t.TempDir()
	updateBolt(t, dir, func(tx *bolt.Tx) error {
		records, err := tx.CreateBucket([]byte(recordsBucket))
		return errors.Join(err, records.Put(format1Item(t, 1, "shop", []Entry{entry})))
	})
	assert.Equal(t, renewed, reopen(t, dir).points[0].entry.Sample.Key)
}

func TestRefusedSpoolIsLeftAloneAndUnlocked(t *testing.T) {
	for want, spoil := range map[string]func(dir, path string){
		"the file has 20000 of": func(_, path string) { require.NoError(t, os.Truncate(path, 20_000)) },
		"move the file away": func(_, path string) {
			require.NoError(t, os.WriteFile(path, []byte(strings.Repeat("x", 50_000)), 0o600))
		},
		`version "4"`: func(dir, _ string) {
			reopen(t, dir)
			updateBolt(t, dir, putMeta(versionKey, "4"))
		},
	} {
		dir := t.TempDir()
		format1Sample(t, dir)
		spoil(dir, filepath.Join(dir, markerName))
		before := readFolder(t, dir)
		for range 2 {
			_, _, err := Open(dir, Options{})
			assert.ErrorContains(t, err, want)
		}
		assert.Equal(t, before, readFolder(t, dir))
	}
}
