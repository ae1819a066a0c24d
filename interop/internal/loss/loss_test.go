package loss_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/interop/internal/loss"
	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/interop/internal/peer"
)

func TestMain(m *testing.M) { offline.Main(m) }

// fiveRequests is the fewest series with which every fault applies.
const fiveRequests = 1000

func measure(t *testing.T, c loss.Case, p peer.Peer, guarded bool) (o loss.Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		o, err = c.Measure(t.Context(), p, fiveRequests, guarded)
		require.NoError(t, err)
	})
	return o
}

func TestGuardLosesNoValidPoint(t *testing.T) {
	for _, c := range loss.Cases {
		for _, p := range peer.All {
			t.Run(c.Name+"/"+p.Name, func(t *testing.T) {
				o := measure(t, c, p, true)
				assert.Zero(t, o.Lost, "the client returned: %v", o.Err)
			})
		}
	}
}

func TestPlainClientAloneLosesPoints(t *testing.T) {
	want := map[string]int{
		"Every fifth request UNAVAILABLE": 200,
		"Partial INTERNAL":                20,
		"A 2 s rate quota":                600,
		"One invalid UTF-8 label":         199,
		"Two points of a series":          1,
		"A commit with a late reply":      0,
	}
	for _, c := range loss.Cases {
		t.Run(c.Name, func(t *testing.T) {
			o := measure(t, c, peer.Plain, false)
			assert.Equal(t, want[c.Name], o.Lost)
			assert.Error(t, o.Err)
		})
	}
}
