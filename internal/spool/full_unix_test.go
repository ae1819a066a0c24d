//go:build unix

package spool

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestFullDisk limits the size of files, which is for a whole process, so it runs in a child.
func TestFullDisk(t *testing.T) {
	if childDir == "" {
		out, err := child(t, t.TempDir()).CombinedOutput()
		require.NoError(t, err, string(out))
		return
	}
	var room syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &room))
	limit := func(to syscall.Rlimit) { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &to)) }

	s, _ := mustOpen(t, childDir)
	kept, settled := mustAppend(t, s, "p", entriesFor("p", 0, 2)), mustAppend(t, s, "p", entriesFor("p", 2, 2))
	size := folderBytes(t, childDir)
	limit(syscall.Rlimit{Cur: 5000, Max: room.Max})
	for range 3 {
		_, err := appendEntriesTo(s, "p", false, entriesFor("p", 4, 1), entriesFor("p", 5, 2000))
		require.ErrorIs(t, err, syscall.EFBIG)
	}
	assert.Equal(t, size, folderBytes(t, childDir), "the failed appends left nothing")
	assert.Len(t, mustRead(t, s, kept.ID), 2)

	limit(syscall.Rlimit{Max: room.Max})
	s.Discard(settled.ID)
	s.maintain(false)
	limit(room)
	last := mustAppend(t, s, "p", entriesFor("p", 300, 200))
	require.NoError(t, s.Close())
	s, contents := mustOpen(t, childDir)
	assert.Equal(t, Contents{Records: []Header{kept, last}}, contents, "a settlement that could not be written was not forgotten")

	limit(syscall.Rlimit{Max: room.Max})
	defer limit(room)
	s.Discard(kept.ID)
	s.Discard(last.ID)
	require.NoError(t, s.Close())
	assert.Equal(t, markerLength, folderBytes(t, childDir), "deleting needs no room")
}
