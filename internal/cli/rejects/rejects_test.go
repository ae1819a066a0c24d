//go:build unix

package rejects

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestAnEarlierFileIsKeptAndMadePrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rejects.jsonl")
	require.NoError(t, os.WriteFile(path, []byte("earlier"), 0o600))
	require.NoError(t, os.Chmod(path, 0o644))
	f, err := Open(Config{Path: path, MaxBytes: 14})
	require.NoError(t, err)
	omitted, err := f.Append([]byte("one\ntwo\nthree\n"))
	assert.ErrorIs(t, err, ErrFull)
	assert.Equal(t, 2, omitted)
	require.NoError(t, f.Close())

	assert.Equal(t, "earlier\none\n", read(t, path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())
}

func TestReopeningLosesNoLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rejects.jsonl")
	f, err := Open(Config{Path: path})
	require.NoError(t, err)
	require.NoError(t, os.Rename(path, path+".1"))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 100 {
			assert.NoError(t, f.Reopen())
		}
	}()
	for range 1000 {
		_, err := f.Append([]byte("x\n"))
		assert.NoError(t, err)
	}
	<-done
	require.NoError(t, f.Close())
	assert.Len(t, read(t, path+".1")+read(t, path), 2000)
}
