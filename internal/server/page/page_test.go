package page

import (
	"crypto/sha256"
	"encoding/base64"
	"html"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPolicyAllowsTheStyleAsRendered(t *testing.T) {
	var out strings.Builder
	require.NoError(t, New[string](`{{define "title"}}t{{end}}{{define "body"}}{{.}}{{end}}`, "b { color: red }", nil).Write(&out, "<b>"))
	_, rendered, _ := strings.Cut(out.String(), "<style>")
	rendered, _, _ = strings.Cut(rendered, "</style>")
	sum := sha256.Sum256([]byte(strings.ReplaceAll(rendered, "\r\n", "\n")))
	assert.Contains(t, html.UnescapeString(out.String()), "style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'")
	assert.Contains(t, out.String(), "&lt;b&gt;")
	assert.Contains(t, rendered, "color: red")
}

func TestASmallPartStillShows(t *testing.T) {
	plot := Chart{Bars: []Bar{{Parts: []Part{{"accepted", 130_000}, {"faulted", 0}, {"refused", 1}}}}}.Plot()
	assert.Equal(t, 140_000, plot.Top)
	require.Len(t, plot.Stacks[0].Boxes, 2)
	assert.Equal(t, 2.0, plot.Stacks[0].Boxes[1].Height)
}

func TestNumber(t *testing.T) {
	for n, want := range map[int]string{0: "0", 999: "999", 1000: "1,000", 1234567: "1,234,567"} {
		assert.Equal(t, want, Number(n))
	}
}
