package prepare_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// Read skips work when NeedScan is false, so it must be true for every repair that needs it.
func TestEachRepairStaysWithinItsClass(t *testing.T) {
	checker, err := check.New(check.Config{Now: fixture.Now})
	require.NoError(t, err)
	var scanner check.Scanner
	scanner.Reset(checker, check.Target{Name: fixture.Name})
	messy, repairs := fixture.Messy(rand.New(rand.NewPCG(1, 0)), now, 300, 0.5).TimeSeries, 0
	for _, r := range rule.All() {
		if r.Repair == "" {
			continue
		}
		rules := repair.Rules{r.ID: true}
		for _, ts := range messy {
			_, changes := rules.Series(&scanner, ts)
			require.True(t, len(changes) == 0 || rules.NeedScan(), r.ID)
			repairs += len(changes)
		}
	}
	require.Positive(t, repairs)
}

// counter counts accepted points. It panics on any other.
type counter struct {
	prepare.Sink
	accepted int
}

func (c *counter) Accept(prepare.Position, *monitoringpb.TimeSeries, *series.Identity, *check.Sample) {
	c.accepted++
}

// BenchmarkRead shows what valid series pay for each class of repair.
func BenchmarkRead(b *testing.B) {
	checker, err := check.New(check.Config{Now: fixture.Now})
	require.NoError(b, err)
	all := fixture.Gauges(200, now)
	for _, id := range []rule.ID{rule.SamplingPeriod, rule.BucketLimit, rule.LabelKeyFormat} {
		b.Run(fmt.Sprint("repair=", id), func(b *testing.B) {
			pr, sink := prepare.New(checker, repair.Rules{id: true}), &counter{}
			b.ReportAllocs()
			for b.Loop() {
				pr.Read(check.Target{Name: fixture.Name}, all, sink)
			}
			require.Equal(b, b.N*len(all), sink.accepted)
		})
	}
}
