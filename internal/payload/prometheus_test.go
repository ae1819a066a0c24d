package payload

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	pages "github.com/tsgate/tsgate/internal/payload/prometheus"
	"github.com/tsgate/tsgate/internal/prometheus"
)

const textPage = `# HELP orders_total Orders taken.
# TYPE orders_total counter
orders_total{store="a \"b\"",job="shop"} 3 1778500740000
# TYPE wait_seconds histogram
wait_seconds_bucket{le="1"} 2
wait_seconds_bucket{le="+Inf"} 5
wait_seconds_sum 9
wait_seconds_count 5
# TYPE queue gauge
queue -1.5
loose 4
`

const openMetricsPage = `# TYPE orders counter
orders_total{store="a \"b\"",job="shop"} 3 1778500740.0
orders_created{store="a \"b\"",job="shop"} 1778500000
# TYPE wait_seconds histogram
# UNIT wait_seconds seconds
wait_seconds_bucket{le="1.0"} 2 # {trace_id="ab"} 0.5
wait_seconds_bucket{le="+Inf"} 5
wait_seconds_sum 9
wait_seconds_count 5
# TYPE build info
build_info{version="1"} 1
# TYPE "oven.heat" gauge
{"oven.heat"} 200
# EOF
`

// mapPage returns a line for each point and each finding of the mapping.
func mapPage(chunks []*Chunk) (lines []string) {
	mapper := pages.NewMapper(prometheus.Config{}, time.Unix(1778500800, 0))
	for _, c := range chunks {
		if c.Page == nil {
			continue
		}
		batch := mapper.Map(c.Page)
		for _, p := range batch.Points {
			point := p.Series.Points[0]
			value := fmt.Sprint(point.Value.GetDoubleValue())
			if d := point.Value.GetDistributionValue(); d != nil {
				value = fmt.Sprint(d.BucketCounts, len(d.Exemplars))
			}
			lines = append(lines, fmt.Sprintf("%d %s %v %s %d-%d", c.LocateSample(p.Position.Series, "").Line,
				strings.TrimPrefix(p.Series.Metric.Type, "prometheus.googleapis.com/"), p.Series.Metric.Labels, value, p.Start/1e6, point.Interval.EndTime.Seconds))
		}
		for _, u := range batch.Unmapped {
			lines = append(lines, fmt.Sprintf("%d %s", c.LocateSample(u.Finding.Series, "").Line, u.Finding.Message))
		}
	}
	return append(lines, syntaxFaults(chunks)...)
}

func TestPagesAreReadHoweverTheyAreSaved(t *testing.T) {
	for page, want := range map[string][]string{
		textPage: {
			`3 orders_total/counter map[store:a "b"] 3 0-1778500740`, "10 queue/gauge map[] -1.5 0-1778500800",
			"11 loose/unknown map[] 4 0-1778500800", "11 loose/unknown:counter map[] 4 0-1778500800", "5 wait_seconds/histogram map[] [2 3] 0 0-1778500800",
		},
		openMetricsPage: {
			`2 orders_total/counter map[store:a "b"] 3 1778500000-1778500740`, "11 build_info/gauge map[version:1] 1 0-1778500800",
			"13 oven.heat/gauge map[] 200 0-1778500800", "6 wait_seconds/histogram map[] [2 3] 1 0-1778500800",
		},
	} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(page)
		require.NoError(t, err)
		for _, saved := range []string{
			page, "\ufeff" + page, utf16, string(gzipped(t, []byte(page))), strings.TrimSpace(page), page + "\n\n",
			strings.ReplaceAll(page, "\n", "\r\n"), "\t" + strings.ReplaceAll(page, "\n", " \n  "),
		} {
			assert.ElementsMatch(t, want, mapPage(read(t, Auto, saved)), "%q", saved)
		}
	}
}

func TestPageWithNoCommentIsToldByItsFirstSample(t *testing.T) {
	for _, page := range []string{"a 1", "up{} 1\n", `a:b{c="d"} 1 2`, `{"a.b",c="d"} 1`, `a{c="d} 1`, "a\t.5\r\n"} {
		assert.NotNil(t, read(t, Auto, page)[0].Page, page)
	}
}

func TestFaultsOfAPageHideNoOtherLine(t *testing.T) {
	assert.Equal(t, []string{
		"8 up/gauge map[] 1 0-1778500800",
		"7 h_bucket{le=\"1\"}: the page has this sample twice",
		`6 h: the histogram is not whole: it has no bucket le="+Inf" and no _sum and no _count`,
		`1:5 expected label value, got "\"c} 1"`,
		`2:3 "1,5" is not a number`,
		"4:5 the line is OpenMetrics, but the page does not end with # EOF; it may have been cut short",
		"5:1 the line is over 1 MiB, which is the limit",
		`3:1 invalid metric type "count"`,
	}, mapPage(read(t, Prometheus, "a{b=\"c} 1\nb 1,5\n# TYPE c count\nd 1 # {} 1\n"+strings.Repeat("e", pages.MaxLineBytes)+" 1\n"+
		"h_bucket{le=\"1\"} 1\nh_bucket{le=\"1.0\"} 1\nup 1")))
	assert.Equal(t, []string{"1:1 the page has no samples"}, mapPage(read(t, Auto, "# TYPE a gauge\n")))
	assert.Contains(t, mapPage(read(t, Auto, "# TYPE a gauge\ra 1\r"))[0], "carriage return")
}

func TestLargePageIsCutBetweenFamilies(t *testing.T) {
	var page strings.Builder
	for family := range 3 {
		for _, part := range []string{`bucket{le="+Inf",`, "sum{", "count{"} {
			for i := range 500 {
				fmt.Fprintf(&page, "h%d_%si=\"%d\"} 1\n", family, part, i)
			}
		}
	}
	chunks := read(t, Auto, page.String())
	assert.Len(t, chunks, 3)
	assert.Equal(t, 1500, strings.Count(strings.Join(mapPage(chunks), "\n"), "/histogram "))
}

func TestFieldsOfASampleAreLocated(t *testing.T) {
	c := read(t, Prometheus, ` m{a="é, b=\"}",b="x", "c.d"="y",location="z"} 15 1778500740000`)[0]
	for field, column := range map[string]int{
		"metric.type": 2, "metric.labels": 3, `metric.labels["b"]`: 17, `metric.labels["c.d"]`: 24, `resource.labels["location"]`: 34,
		"points[0].value.double_value": 48, "points[0].interval.end_time": 51,
	} {
		assert.Equal(t, Position{Line: 1, Column: column}, c.LocateSample(0, field), field)
	}
}

func FuzzPrometheus(f *testing.F) {
	f.Add([]byte(textPage))
	f.Add([]byte(openMetricsPage))
	f.Fuzz(func(t *testing.T, data []byte) {
		chunks := collect(t, FromReader("input", bytes.NewReader(data)), Prometheus)
		checkSequence(t, chunks, true)
		mapPage(chunks)
		for _, c := range chunks {
			for i := 0; c.Page != nil && i < len(c.Page.Samples); i++ {
				s := &c.Page.Samples[i]
				require.Equal(t, s.Place.Line, c.LocateSample(s.Index, "points[0].interval").Line)
			}
		}
	})
}
