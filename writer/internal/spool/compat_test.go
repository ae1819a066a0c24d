package spool

import (
	"flag"
	"path/filepath"
	"testing"
	"testing/synctest"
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
	_, _, err = Open(dir)
	assert.ErrorContains(t, err, "in use by another writer")
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		assert.LessOrEqual(t, tx.Size(), int64(markerLength))
		assert.Equal(t, "2", string(tx.Bucket([]byte(metaBucket)).Get([]byte(versionKey))))
		return nil
	}))
	require.NoError(t, db.Close())
}

func TestReleasedFormat1Opens(t *testing.T) {
	s, contents := mustOpen(t, snapshot(t, fixture.Testdata("compat", "v1", "spool")))
	assert.False(t, contents.Damaged)
	points := map[string]int{}
	for _, h := range contents.Records {
		points[h.Project] += len(mustRead(t, s, h.ID))
	}
	assert.Equal(t, map[string]int{fixture.Project: 3, "other": 1}, points)
}

var freeze = flag.Bool("freeze", false, "write the sample that TestFormat2SampleOpens reads; only for a new format")

func TestFormat2SampleOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept, want := fixture.Testdata("compat", "v2", "spool"), entriesFor(fixture.Project, 0, 3)
		want[1].Start, want[1].Anonymous, want[1].Followed, want[2].ConflictsWithFirst = want[1].End, true, true, true
		if *freeze {
			s, _ := mustOpen(t, kept)
			s.Settle(mustAppend(t, s, fixture.Project, want).ID, 0)
			s.MarkUnsure(1, 2)
			_, err := s.Append("other", true, [][]Entry{entriesFor("other", 3, 1)})
			require.NoError(t, err)
			return
		}
		s, contents := mustOpen(t, snapshot(t, kept))
		stored, other := time.Unix(0, time.Now().UnixNano()), entriesFor("other", 3, 1)
		assert.Equal(t, Contents{Records: []Header{
			{ID: 1, Points: 2, Bytes: sizeOf(want[1:]), Project: fixture.Project, Stored: stored},
			{ID: 2, Points: 1, Bytes: sizeOf(other), Project: "other", Service: true, Stored: stored},
		}}, contents)
		want[2].Unsure = true
		assert.Equal(t, want[1:], mustRead(t, s, 1))
		assert.Equal(t, other, mustRead(t, s, 2))
	})
}
