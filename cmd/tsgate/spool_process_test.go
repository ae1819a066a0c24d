//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// tsgate runs a command beside the rig's relays, and checks its exit status.
func (r *serveRig) tsgate(status int, stdin string, args ...string) (stdout, stderr string) {
	r.Helper()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(r.Context(), "tsgate", args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), r.env...), strings.NewReader(stdin), &out, &errs
	_ = cmd.Run()
	require.Equal(r, status, cmd.ProcessState.ExitCode(), "%s\n%s%s", args, &out, &errs)
	return out.String(), errs.String()
}

type shownProject struct {
	Project        string
	Points, Series int
	Held           int `json:"held_points"`
}

func (r *serveRig) showSpools() (projects []shownProject, tracked int) {
	var report struct {
		Spools []struct {
			Tracked  int `json:"tracked_series"`
			Projects []shownProject
		}
	}
	out, _ := r.tsgate(0, "", "spool", "show", "--format", "json")
	require.NoError(r, json.Unmarshal([]byte(out), &report))
	for _, s := range report.Spools {
		projects, tracked = append(projects, s.Projects...), tracked+s.Tracked
	}
	return projects, tracked
}

func TestMistypedProjectsBacklogReachesTheRightOne(t *testing.T) {
	t.Parallel()
	r, start := newServeRig(t), time.Now().Add(-time.Hour).Truncate(time.Second)
	require.NoError(t, r.service.AddFault(emulator.Fault{Rule: "permission-denied"}))
	p := r.start()
	client := r.dial(p, insecure.NewCredentials())
	// The last round comes too soon, so the relay holds its points back.
	for round, after := range []time.Duration{time.Minute, 2 * time.Minute, 2*time.Minute + time.Second} {
		req := &monitoringpb.CreateTimeSeriesRequest{Name: "projects/typo"}
		for id := range 150 {
			ts := fixture.Counter(id, start, start.Add(after), int64(10*(round+1)))
			ts.Resource.Labels["project_id"] = "typo"
			req.TimeSeries = append(req.TimeSeries, ts)
		}
		if round == 2 {
			_, err := client.CreateTimeSeries(t.Context(), &monitoringpb.CreateTimeSeriesRequest{Name: "projects/other", TimeSeries: fixture.Gauges(2, start)})
			require.NoError(t, err)
			_, stderr := r.tsgate(2, "", "spool", "drop", "--project", "typo", "--yes")
			assert.Contains(t, stderr, "stop its relay")
			live, stderr := r.tsgate(0, "", "spool", "export")
			assert.Contains(t, stderr, "is in use")
			assert.Equal(t, 302, strings.Count(live, `"points"`))
			r.tsgate(0, live, "lint", "-")
		}
		_, err := client.CreateTimeSeries(t.Context(), req)
		require.NoError(t, err)
	}
	require.NoError(t, p.Process.Kill())
	require.Error(t, p.Wait())
	r.service.ClearFaults()

	// The relay's own project, in the environment, selects nothing.
	r.env = append(r.env, "TSGATE_PROJECT=other")
	other := shownProject{Project: "other", Points: 2, Series: 2}
	projects, tracked := r.showSpools()
	assert.Equal(t, []shownProject{other, {Project: "typo", Points: 450, Series: 150, Held: 150}}, projects)
	assert.Equal(t, 152, tracked)
	r.tsgate(2, "", "spool", "drop", "--yes")
	r.env = r.env[:len(r.env)-1]

	backlog, _ := r.tsgate(0, "", "spool", "export", "--project", "typo", "--to-project", fixture.Project)
	r.tsgate(0, backlog, append([]string{"write", "-"}, r.args[slices.Index(r.args, "--insecure"):]...)...)
	r.service.AssertTotal(t, "custom.googleapis.com/shop/total", 150*30)
	assert.Len(t, r.service.Series(fixture.Project), 150)

	r.tsgate(2, "n\n", "spool", "drop", "--project", "typo")
	out, _ := r.tsgate(0, "y\n", "spool", "drop", "--project", "typo")
	assert.Contains(t, out, "Dropped 450 points")
	projects, _ = r.showSpools()
	assert.Equal(t, []shownProject{other}, projects)

	r.awaitDrained(r.start())
	assert.Len(t, r.service.Series("other"), 2)
	assert.Empty(t, r.service.Series("typo"))
}

func TestSpoolCommandsReportDamage(t *testing.T) {
	t.Parallel()
	r, dir := newServeRig(t), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(fixture.Testdata("compat", "v2", "spool"))))
	path := filepath.Join(dir, "spool-0000000001.log")
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[len(data)-1] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))

	out, _ := r.tsgate(1, "", "spool", "show", dir)
	assert.Contains(t, out, "1 point more cannot be read")
	out, stderr := r.tsgate(1, "", "spool", "export", dir)
	assert.Contains(t, stderr, "1 point cannot be read")
	assert.Equal(t, 2, strings.Count(out, `"points"`))
}
