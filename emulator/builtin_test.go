package emulator_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

const descriptorsPath = "/v3/" + fixture.Name + "/metricDescriptors"

func TestBuiltinPayloads(t *testing.T) {
	for _, want := range fixture.ExpectationsIn(t, "builtin") {
		t.Run(want.File, func(t *testing.T) {
			var cfg emulator.Config
			if file, err := payload.ReadDescriptors(fixture.Testdata("builtin", "descriptors", want.File)); !errors.Is(err, fs.ErrNotExist) {
				require.NoError(t, err)
				cfg.Validate.Descriptors = file.Descriptors
			}
			r := start(t, cfg)
			s, path := r.serveREST(), seriesPath
			if strings.Contains(want.File, ".service.") {
				path += ":createService"
			}
			a := s.do(http.MethodPost, path, string(readRequests(t, want.Path)[0].body))
			assert.Equal(t, want.Strict == "error", a.code != http.StatusOK, a.body)
			if want.Strict != "clean" {
				assert.Equal(t, []validate.Rule{validate.Rule(want.Rule)}, r.rules())
			}
		})
	}
}

func TestInvalidDescriptorsAreRefused(t *testing.T) {
	paths, err := filepath.Glob(fixture.Testdata("builtin", "descriptors", "bad-*"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		declared, err := os.ReadFile(path)
		require.NoError(t, err)
		r := start(t, emulator.Config{})
		assert.Equal(t, http.StatusBadRequest, r.serveREST().do(http.MethodPost, descriptorsPath, string(declared)).code, path)
		assert.Equal(t, []validate.Rule{"descriptor-invalid"}, r.rules(), path)
		assert.Zero(t, r.Stats().Declared)
	}
}

func TestCreateServiceRefusesACustomMetric(t *testing.T) {
	r := start(t, emulator.Config{})
	err := r.client.CreateServiceTimeSeries(t.Context(), fixture.Request(fixture.Gauge(1, now, 1)))
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	assert.Equal(t, 1, r.Stats().Refused)
}
