package spool

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// entriesFor returns a record of n real points, whose Digests count up from first.
func entriesFor(project string, first, n int) []Entry {
	entries := make([]Entry, n)
	var id series.Identity
	for i := range entries {
		ts := fixture.Gauge(first+i, fixture.Now(), int64(first+i))
		id.Load(project, ts)
		wire, span, err := series.Encode(nil, &id, ts, 0)
		if err != nil {
			panic(err)
		}
		encoded := span.In(wire)
		entries[i] = Entry{
			Ordinal: i, Series: first + i, Head: encoded.Head, Body: encoded.Body, KeyHi: id.Key().Hi, KeyLo: id.Key().Lo,
			Metric: ts.Metric.Type, Labels: []string{"id"}, Digest: uint64(first + i), End: fixture.Now().UnixMicro(), Kind: 1, ValueType: 2,
		}
	}
	return entries
}

func mustOpen(t testing.TB, dir string) (*Spool, Contents) {
	t.Helper()
	s, contents, err := Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s, contents
}

func mustAppend(t testing.TB, s *Spool, project string, entries []Entry) Header {
	t.Helper()
	headers, err := s.Append(project, false, [][]Entry{entries})
	require.NoError(t, err)
	return headers[0]
}

func mustRead(t testing.TB, s *Spool, id uint64) []Entry {
	t.Helper()
	entries, err := s.Read(id)
	require.NoError(t, err)
	return entries
}

func ordinals(from, to int) (list []int) {
	for ; from < to; from++ {
		list = append(list, from)
	}
	return list
}

func unsureOrdinals(entries []Entry) (list []int) {
	for _, e := range entries {
		if e.Unsure {
			list = append(list, e.Ordinal)
		}
	}
	return list
}

// snapshot returns a copy of a folder. If the spool is open, that is what a kill would leave.
func snapshot(t testing.TB, dir string) string {
	t.Helper()
	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// waitForIdle lets all maintenance run, in a synctest bubble.
func waitForIdle() { time.Sleep(time.Minute) }

func readFolder(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	list, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string][]byte{}
	for _, file := range list {
		files[file.Name()], err = os.ReadFile(filepath.Join(dir, file.Name()))
		require.NoError(t, err)
	}
	return files
}

// writeFolder makes dir hold exactly these files.
func writeFolder(t testing.TB, dir string, files map[string][]byte) {
	t.Helper()
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.Mkdir(dir, 0o700))
	for name, data := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
}

func folderBytes(t testing.TB, dir string) (size int) {
	t.Helper()
	list, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, file := range list {
		if info, err := file.Info(); err == nil {
			size += int(info.Size())
		}
	}
	return size
}

// point is an entry and where it is to be sent.
type point struct {
	project string
	entry   Entry
}

// recovered is all that a writer would get from a spool.
type recovered struct {
	// points are by Digest, and are never unsure, so that they compare with what was appended.
	points  map[uint64]point
	lost    int
	damaged bool
}

func recoverAll(t testing.TB, s *Spool, contents Contents) recovered {
	t.Helper()
	r := recovered{points: map[uint64]point{}, lost: contents.LostPoints, damaged: contents.Damaged}
	for _, h := range contents.Records {
		entries, err := s.Read(h.ID)
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			r.lost, r.damaged = r.lost+h.Points, true
			continue
		}
		require.Len(t, entries, h.Points)
		require.Equal(t, h.Bytes, sizeOf(entries))
		for _, e := range entries {
			_, twice := r.points[e.Digest]
			require.False(t, twice, "point %d is there twice", e.Digest)
			e.Unsure = false
			r.points[e.Digest] = point{h.Project, e}
		}
	}
	return r
}

func reopen(t testing.TB, dir string) recovered {
	t.Helper()
	s, contents, err := Open(dir)
	require.NoError(t, err)
	r := recoverAll(t, s, contents)
	require.NoError(t, s.Close())
	return r
}

// childDir is set in a test's child process, to the folder that it works in.
var childDir = os.Getenv("SPOOL_TEST_DIR")

// child returns a command that runs the test again, with childDir set.
func child(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "SPOOL_TEST_DIR="+dir)
	return cmd
}
