package spool

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// TestFormat1WriterIsKeptOut opens the folder as the last format 1 release did.
func TestFormat1WriterIsKeptOut(t *testing.T) {
	dir := t.TempDir()
	openOld := func() (*bolt.DB, error) {
		return bolt.Open(filepath.Join(dir, markerName), 0, &bolt.Options{Timeout: time.Millisecond, ReadOnly: true})
	}
	s, _ := mustOpen(t, dir)
	_, err := openOld()
	require.ErrorIs(t, err, bolterrors.ErrTimeout)
	require.NoError(t, s.Close())

	db, err := openOld()
	require.NoError(t, err)
	_, _, err = Open(dir, Options{})
	assert.ErrorContains(t, err, "in use by another writer")
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		assert.LessOrEqual(t, tx.Size(), int64(markerLength))
		assert.Equal(t, "3", string(tx.Bucket([]byte(metaBucket)).Get([]byte(versionKey))))
		return nil
	}))
	require.NoError(t, db.Close())
}

func TestReleasedFormat1Opens(t *testing.T) {
	s, contents := mustOpen(t, snapshot(t, fixture.Testdata("compat", "v1", "spool")))
	assert.False(t, contents.Damaged)
	assert.True(t, contents.Migrated)
	points := map[string]int{}
	for _, h := range contents.Records {
		points[h.Project] += len(mustRead(t, s, h.ID))
	}
	assert.Equal(t, map[string]int{fixture.Project: 3, "other": 1}, points)
}

func TestReleasedFormat2Opens(t *testing.T) {
	dir, want := snapshot(t, fixture.Testdata("compat", "v2", "spool")), entriesFor(fixture.Project, 0, 3)
	want[1].Followed, want[2].ConflictsWithFirst, want[2].Unsure = true, true, true
	stored, end := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Local(), sampleTime.UnixMicro()
	for range 2 {
		s, contents := mustOpen(t, dir)
		assert.Equal(t, Contents{Migrated: true, Records: []Header{
			{ID: 1, Points: 2, Bytes: minRecordBytes, Project: fixture.Project, Stored: stored, Oldest: end, Newest: end},
			{ID: 2, Points: 1, Bytes: minRecordBytes, Project: "other", Service: true, Stored: stored, Oldest: end, Newest: end},
		}}, contents)
		assert.Equal(t, want[1:], mustRead(t, s, 1))
		assert.Equal(t, entriesFor("other", 3, 1), mustRead(t, s, 2))
		require.NoError(t, s.Close())
	}
	s, _ := mustOpen(t, dir)
	require.NoError(t, commitState(s, "first"))
	require.NoError(t, s.Close())
	_, contents := mustOpen(t, dir)
	assert.False(t, contents.Migrated)
}
