package validate_test

import (
	"testing"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

// FuzzRequest also repairs what it is given, since that reads the same malformed values.
func FuzzRequest(f *testing.F) {
	for _, c := range seriesCases {
		if wire, err := proto.Marshal(fixture.Request(edited(), edited(c.edit))); err == nil {
			f.Add(wire, "text")
		}
	}
	cfg := validate.Config{Now: fixture.Now}
	v := newValidator(f, cfg)
	f.Fuzz(func(t *testing.T, wire []byte, text string) {
		req := &monitoringpb.CreateTimeSeriesRequest{}
		if proto.Unmarshal(wire, req) != nil {
			return
		}
		if len(req.TimeSeries) > 0 && req.TimeSeries[0].GetMetric().GetLabels() != nil {
			req.TimeSeries[0].Metric.Labels[text] = text // the wire cannot bring invalid UTF-8
		}
		findings := v.NewHistory().Apply(req)
		require.Equal(t, findings, v.NewHistory().Apply(req))
		for _, f := range findings {
			require.True(t, utf8.ValidString(f.String()), f)
		}

		plan, err := batch.Split(req, batch.Config{Validate: cfg, Repair: batch.Repairable()})
		require.NoError(t, err)
		history := v.NewHistory()
		for _, round := range plan.Rounds {
			for _, legal := range round {
				for _, f := range history.Apply(legal) {
					require.Equal(t, validate.Warning, f.Severity, f)
				}
			}
		}
	})
}
