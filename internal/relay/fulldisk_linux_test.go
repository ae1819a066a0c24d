package relay

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestAFullDiskMakesTheRelayUnreadyAndCountsNothingTwice(t *testing.T) {
	fixture.InChild(t, func(t *testing.T) {
		inStrictRig(t, Config{}, func(r *rig) {
			r.fail("unavailable")
			time.Sleep(time.Minute)
			export := orders(delta, dataPoint(time.Now().Add(-time.Second), time.Now(), 7))
			free := fixture.LimitFiles(t, 0)
			_, err := r.otlp.Export(r.Context(), export)
			require.Error(r, err, "what is not on disk is not acknowledged")
			assert.Equal(r, http.StatusServiceUnavailable, r.get("/tsgate/ready").code)

			free()
			r.fail()
			r.stored()
			assert.Equal(r, http.StatusOK, r.get("/tsgate/ready").code)
			r.export(export)
			r.restart()
			r.export(export)
			r.settled()
			assert.EqualValues(r, 7, r.total())
		})
	})
}

func TestASampleThatWaitsIsAcknowledgedOnlyOnDisk(t *testing.T) {
	fixture.InChild(t, func(t *testing.T) {
		inRig(t, withLocation(Config{}), func(r *rig) {
			untyped, part := samples(sample(time.Now(), 7, "job:vus")), samples(sample(time.Now(), 1, "h_bucket", "le", "1"))
			free := fixture.LimitFiles(t, 0)
			for range 2 {
				assert.Equal(r, http.StatusServiceUnavailable, r.remoteWrite(untyped).code)
				assert.Equal(r, http.StatusServiceUnavailable, r.remoteWrite(part).code)
			}
			free()
			time.Sleep(30 * time.Second)
			assert.Equal(r, http.StatusNoContent, r.remoteWrite(untyped).code)
			r.crash(r.readDisk())
			assert.Equal(r, map[string]float64{"job:vus/gauge": 7}, r.prometheusTotals())
		})
	})
}

func TestTotalsThatTheDiskCouldNotEvenMarkAsStaleAreNotTrusted(t *testing.T) {
	fixture.InChild(t, func(t *testing.T) {
		inRig(t, Config{}, func(r *rig) {
			addTen := func() {
				time.Sleep(time.Minute)
				r.export(orders(delta, dataPoint(time.Now().Add(-time.Minute), time.Now(), 10)))
			}
			addTen()
			free := fixture.LimitFiles(t, 0)
			addTen()
			addTen()
			left := r.readDisk()
			free()
			r.crash(left)
			addTen()
			r.stop()
			assert.EqualValues(r, 40, r.total())
		})
	})
}
