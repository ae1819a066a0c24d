//go:build unix

package relay

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestTotalsOutlastFilesThatAreDeletedUnderTheRelay(t *testing.T) {
	for name, mishap := range map[string]func(r *rig, dir string){
		"the folder, and then a stop": func(r *rig, dir string) {
			require.NoError(r, os.RemoveAll(dir))
			r.restart()
		},
		"an older file, and then a write and a crash": func(r *rig, dir string) {
			segments, err := filepath.Glob(filepath.Join(dir, "*0*"))
			require.NoError(r, err)
			require.NoError(r, os.Remove(segments[0]))
			r.countEvery(time.Minute, noStart, 1030)
			time.Sleep(time.Second)
			r.crash(r.readDisk())
		},
		"the folder, which can be made again only just before a stop": func(r *rig, dir string) {
			require.NoError(r, os.RemoveAll(dir))
			require.NoError(r, os.WriteFile(dir, nil, 0o600))
			r.countEvery(time.Minute, noStart, 1030)
			require.NoError(r, os.Remove(dir))
			r.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, Config{}, func(r *rig) {
				r.countEvery(time.Minute, noStart, 1000, 1010)
				r.restart()
				r.countEvery(time.Minute, noStart, 1020)
				time.Sleep(time.Minute)
				mishap(r, r.cfg.Writer.SpoolDir)
				r.countEvery(time.Minute, noStart, 1040, 1050)
				assert.Len(r, r.settled(), 1)
				assert.EqualValues(r, 50, r.total())
			})
		})
	}
}

func TestAFolderThatIsDeletedInAnOutageCostsOnlyPointsThatAreReported(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.fail("unavailable")
		for run := range 3 {
			r.restart()
			r.countEvery(time.Minute, noStart, int64(1000+10*run))
			require.NoError(r, r.write(fixture.Gauge(run, time.Now(), 1)))
		}
		require.NoError(r, os.RemoveAll(r.cfg.Writer.SpoolDir))
		r.restart()
		r.fail()
		r.countEvery(time.Minute, noStart, 1030, 1040)
		r.stop()
		assert.EqualValues(r, 40, r.total())
		gauges := len(r.service.Series(fixture.Project)) - 1
		assert.GreaterOrEqual(r, gauges+int(r.lost()), 3)
	})
}
