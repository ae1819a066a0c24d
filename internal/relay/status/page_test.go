package status

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestThePageCountsInTheSingularAndThePlural(t *testing.T) {
	for n, want := range map[int64]string{0: "0 requests, 0 retries", 1: "1 request, 1 retry", 1200: "1,200 requests, 1,200 retries"} {
		var s Snapshot
		s.Requests, s.Retries = n, n
		w := httptest.NewRecorder()
		s.ServePage(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		assert.Contains(t, w.Body.String(), want)
	}
}
