package spool

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// entriesFor returns a record of n real points, whose Digests count up from first.
func entriesFor(project string, first, n int) []Entry {
	entries := make([]Entry, n)
	for i := range entries {
		entries[i] = entryOf(project, fixture.Gauge(first+i, sampleTime, int64(first+i)))
		entries[i].Ordinal, entries[i].Position.Series = i, first+i
	}
	return entries
}

var sampleTime = fixture.Now()

// entryOf gives the point of ts the sample that the rules do.
func entryOf(project string, ts *monitoringpb.TimeSeries) Entry {
	checker, _ := check.New(check.Config{Now: ts.Points[0].Interval.EndTime.AsTime})
	var scanner check.Scanner
	scanner.Reset(checker, check.Target{Name: "projects/" + project})
	scanner.Series(0, ts)
	scanner.Point(0)
	wire, span, err := series.Encode(nil, scanner.Identity(), ts, 0)
	if err != nil {
		panic(err)
	}
	return Entry{Encoded: span.In(wire), Sample: *scanner.Sample()}
}

// moved returns an entry of entriesFor with a later end.
func moved(project string, e Entry) Entry {
	later := entryOf(project, fixture.Gauge(e.Position.Series, sampleTime.Add(time.Second), int64(e.Sample.Digest)))
	e.Encoded, e.Sample = later.Encoded, later.Sample
	return e
}

func encodeAll(s *Spool, project string, service bool, all ...[]Entry) (records []Record, err error) {
	for _, entries := range all {
		r, err := s.Encode(project, service, entries)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

func appendEntriesTo(s *Spool, project string, service bool, all ...[]Entry) ([]Header, error) {
	records, err := encodeAll(s, project, service, all...)
	if err != nil {
		return nil, err
	}
	return s.Append(records...)
}

func mustOpen(t testing.TB, dir string) (*Spool, Contents) {
	t.Helper()
	s, contents, err := Open(dir, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s, contents
}

func mustAppend(t testing.TB, s *Spool, project string, entries []Entry) Header {
	t.Helper()
	headers, err := appendEntriesTo(s, project, false, entries)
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

func recoverAll(t testing.TB, s interface{ Read(uint64) ([]Entry, error) }, contents Contents) recovered {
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
		for _, e := range entries {
			_, twice := r.points[e.Sample.Digest]
			require.False(t, twice, "point %d is there twice", e.Sample.Digest)
			e.Unsure = false
			r.points[e.Sample.Digest] = point{h.Project, e}
		}
	}
	return r
}

func reopen(t testing.TB, dir string) recovered {
	t.Helper()
	s, contents, err := Open(dir, Options{})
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
