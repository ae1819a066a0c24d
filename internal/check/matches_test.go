package check

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestFamiliesAndMatchesAreBounded(t *testing.T) {
	for keyBytes, most := range map[int]int{1: maxFamilies, 4096: maxFamilyText/4096 + 1} {
		var f families
		var m matches
		var store descriptor.Store
		labels := []string{strings.Repeat("k", keyBytes)}
		for i := range 2*maxFamilies - 1 {
			shared := f.intern(&Family{Metric: fmt.Sprint(i), Labels: labels})
			m.put(&store, fixture.Project, &Sample{Family: shared}, &descriptor.Descriptor{})
		}
		assert.LessOrEqual(t, len(f.byText), most)
		assert.LessOrEqual(t, len(m.byFamily), maxFamilies)
	}
}

// BenchmarkMatches shows what it buys to find a descriptor by a Family's address. It reports
// its time as a share of that of finding it by name and comparing the labels.
func BenchmarkMatches(b *testing.B) {
	c, err := New(Config{Now: fixture.Now})
	require.NoError(b, err)
	h, r := c.NewHistory(Confirmed), reporter{Checker: c}
	var scanner Scanner
	scanner.Reset(c, Target{Name: fixture.Name})
	samples := make([]Sample, 1000)
	for i := range samples {
		ts := fixture.Gauge(i, fixture.Now(), 1)
		ts.Metric.Type = fmt.Sprint("workload.googleapis.com/checkout_server_metric_", i%40)
		require.True(b, scanner.Series(i, ts) && scanner.Point(0))
		samples[i] = *scanner.Sample()
		h.Store(fixture.Project, &samples[i], fixture.Now().UnixMicro())
	}

	var byAddress, byName time.Duration
	for b.Loop() {
		began := time.Now()
		for i := range samples {
			h.conform(&r, fixture.Project, &samples[i])
		}
		between := time.Now()
		for i := range samples {
			r.checkAgainstDescriptor(&samples[i], h.descriptor(fixture.Project, samples[i].Metric), true)
		}
		byAddress, byName = byAddress+between.Sub(began), byName+time.Since(between)
	}
	b.ReportMetric(byAddress.Seconds()/byName.Seconds(), "x")
}
