package spool

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestInspectSeesWhatOpenWouldAndChangesNothing(t *testing.T) {
	files, _ := sample(t)
	current := t.TempDir()
	writeFolder(t, current, files)
	format1 := t.TempDir()
	format1Sample(t, format1)
	for _, dir := range []string{current, format1, snapshot(t, fixture.Testdata("compat", "v2", "spool"))} {
		before := readFolder(t, dir)
		v, err := Inspect(dir, nil)
		require.NoError(t, err)
		got := recoverAll(t, v, v.Contents)
		require.NoError(t, v.Close())
		assert.False(t, v.InUse)
		assert.Equal(t, before, readFolder(t, dir))
		assert.NotEmpty(t, got.points)
		assert.Equal(t, reopen(t, dir), got)
	}
	_, err := Inspect(t.TempDir(), nil)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestViewOutlastsAWritersChanges(t *testing.T) {
	dir := t.TempDir()
	s, _ := mustOpen(t, dir)
	entries := entriesFor("p", 0, 3)
	headers, err := commitAll(s, "state", entries)
	require.NoError(t, err)
	var state string
	v, err := Inspect(dir, func(b []byte) { state = string(b) })
	require.NoError(t, err)
	assert.True(t, v.InUse)
	assert.Equal(t, "state", state)

	s.Discard(headers[0].ID)
	require.NoError(t, s.Close())
	assert.Len(t, recoverAll(t, v, v.Contents).points, 3)
	require.NoError(t, v.Close())
}
