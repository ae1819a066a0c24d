package emulator_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/fixture"
)

func TestRecordingHoldsWhatWasJudged(t *testing.T) {
	var recording bytes.Buffer
	r := start(t, emulator.Config{Record: &recording, Faults: []emulator.Fault{
		{Code: codes.Unavailable, Count: 1}, {Code: codes.Internal, Fraction: 0.25, Count: 1},
	}})
	all := fixture.Gauges(4, now)
	require.Error(t, r.write(all...))
	require.Error(t, r.write(all...))
	require.Error(t, r.client.CreateServiceTimeSeries(t.Context(), fixture.Request(all...)))
	require.NoError(t, r.Close())

	type summary struct {
		service bool
		series  int
	}
	var got []summary
	for text := range bytes.Lines(recording.Bytes()) {
		var line struct {
			Tsgate     struct{ Service bool }
			TimeSeries []json.RawMessage
		}
		require.NoError(t, json.Unmarshal(text, &line))
		got = append(got, summary{line.Tsgate.Service, len(line.TimeSeries)})
	}
	assert.Equal(t, []summary{{false, 3}, {true, 4}}, got)
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestAFailedRecordingIsReported(t *testing.T) {
	srv, err := emulator.New(emulator.Config{Record: fullDisk{}})
	require.NoError(t, err)
	r := &rig{Server: srv, t: t}
	r.client = r.connect()
	require.NoError(t, r.write(fixture.Gauge(1, srv.Now(), 1)))
	assert.ErrorContains(t, srv.Close(), "request 0 is missing from the recording: disk full")
}
