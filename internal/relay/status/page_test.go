package status

import (
	"html"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tsgate/tsgate/internal/pipeline/cost"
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

func TestMarkupInAMetricStaysText(t *testing.T) {
	const markup = `</pre><script>alert(1)</script>`
	var s Snapshot
	for _, growing := range []bool{false, true} {
		s.Cost.Top = append(s.Cost.Top, cost.Metric{Type: markup, Growing: growing, Multiplier: &cost.Multiplier{Key: markup}, Config: markup})
	}
	w := httptest.NewRecorder()
	s.ServePage(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	assert.NotContains(t, w.Body.String(), "<script")
	assert.Equal(t, 6, strings.Count(w.Body.String(), html.EscapeString(markup)))
}
