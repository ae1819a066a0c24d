// Package page renders the emulator's report: one HTML file with no script,
// which loads nothing.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
)

// Report is what the page shows.
type Report struct {
	Time    time.Time
	Lenient bool
	Tally
	Requests, Series, Evicted, Erased int
	Timeline                          Timeline
	Errors, Warnings                  []Rule
	Metrics                           []Metric
	// MoreMetrics is how many were left out of Metrics.
	MoreMetrics int
}

// Rule is a rule that was broken, with the first few cases.
type Rule struct {
	rule.Rule
	Count    int
	Examples []Example
}

// Example is one finding.
type Example struct{ Place, Resource, Message, Client string }

// Metric is how much of a metric is held.
type Metric struct {
	Project, Type  string
	Series, Points int
}

var (
	//go:embed report.html
	markup string
	//go:embed report.css
	style string

	// Parsed at first use, so that no command pays for it at start.
	parsed = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("report").Funcs(template.FuncMap{
			"policy": Policy,
			"style":  func() template.CSS { return template.CSS(style) },
			"number": number,
			"spans":  func(markdown string) []string { return strings.Split(markdown, "`") },
			"odd":    func(i int) bool { return i%2 == 1 },
		}).Parse(markup))
	})
)

// Policy is the page's Content-Security-Policy: its own style sheet, and nothing else.
func Policy() string {
	// A checkout may have given the file CRLF, which a browser hashes as LF.
	sum := sha256.Sum256([]byte(strings.ReplaceAll(style, "\r\n", "\n")))
	return "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Write renders the report.
func Write(w io.Writer, r *Report) error { return parsed().Execute(w, r) }

// MostSeries is the series count of the largest metric.
func (r *Report) MostSeries() int {
	most := 0
	for _, m := range r.Metrics {
		most = max(most, m.Series)
	}
	return most
}

// number groups the digits of a count.
func number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
