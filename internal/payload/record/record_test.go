package record_test

import (
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestLine(t *testing.T) {
	line, err := record.Line(record.Origin{Service: true, Client: "a\nb", Received: fixture.Now()}, fixture.Request(&monitoringpb.TimeSeries{Unit: "s"}))
	require.NoError(t, err)
	assert.Equal(t, //nolint:testifylint // the order of members and the single line are the format
		`{"tsgate":{"version":1,"service":true,"client":"a\nb","received":"2026-05-11T12:00:00Z"},"name":"projects/demo-project","timeSeries":[{"unit":"s"}]}`+"\n",
		string(line))
}

func TestLineOfAnEmptyRequest(t *testing.T) {
	line, err := record.Line(record.Origin{Received: fixture.Now()}, &monitoringpb.CreateTimeSeriesRequest{})
	require.NoError(t, err)
	assert.JSONEq(t, `{"tsgate":{"version":1,"client":"","received":"2026-05-11T12:00:00Z"}}`, string(line))
}

func TestControlCharactersAreEscaped(t *testing.T) {
	line, err := record.Canonical(&monitoringpb.CreateTimeSeriesRequest{Name: "\x1b\u009b\u00b5"})
	require.NoError(t, err)
	assert.Contains(t, string(line), `"\u001b\u009bµ"`)
}
