package spool

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// deletedButOpen counts the files of dir that take space and are not listed.
func deletedButOpen(t *testing.T, dir string) (n int) {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, descriptor := range descriptors {
		if path, _ := os.Readlink(descriptor); strings.HasPrefix(path, dir) && strings.HasSuffix(path, " (deleted)") {
			n++
		}
	}
	return n
}

func TestAtMostOneDeletedSegmentKeepsItsSpace(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	s, _ := mustOpen(t, dir)
	s.SetMaxBytes(1)
	entries := entriesFor("p", 0, 4000)
	var ids []uint64
	for range 20 {
		ids = append(ids, mustAppend(t, s, "p", entries).ID)
	}
	for _, id := range ids[:10] {
		s.Discard(id)
	}
	s.maintain(false)
	assert.LessOrEqual(t, deletedButOpen(t, dir), 1)
	for _, id := range ids[10:] {
		s.Discard(id)
	}
	require.NoError(t, s.Close())
	assert.Zero(t, deletedButOpen(t, dir))
}
