package page

import (
	"crypto/sha256"
	"encoding/base64"
	"html"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPolicyAllowsTheStyleAsRendered(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Write(&out, &Report{}))
	_, rendered, _ := strings.Cut(out.String(), "<style>")
	rendered, _, _ = strings.Cut(rendered, "</style>")
	sum := sha256.Sum256([]byte(strings.ReplaceAll(rendered, "\r\n", "\n")))
	assert.Contains(t, html.UnescapeString(out.String()), "style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'")
	assert.Contains(t, out.String(), "Nothing was written")
}

func TestTimelineKeepsEveryPointInFixedMemory(t *testing.T) {
	var timeline Timeline
	for minute := range 10_000 {
		timeline.Add(time.Duration(minute)*time.Minute, Tally{Accepted: 1000, Refused: minute % 2})
	}
	chart := timeline.Chart()
	assert.LessOrEqual(t, len(chart.Bars), maxBuckets)
	var sum Tally
	for _, bar := range chart.Bars {
		sum = sum.plus(bar.Tally)
		assert.LessOrEqual(t, bar.Total(), chart.Top)
		assert.GreaterOrEqual(t, bar.Boxes[1].Height, 2.0, "a few refusals still show")
	}
	assert.Equal(t, Tally{Accepted: 10_000_000, Refused: 5000}, sum)
}

func TestNumber(t *testing.T) {
	for n, want := range map[int]string{0: "0", 999: "999", 1000: "1,000", 1234567: "1,234,567"} {
		assert.Equal(t, want, number(n))
	}
}
