package report

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/rule"
)

func sample() Finding {
	return Finding{
		File: "a.json", Line: 12, Column: 7, Request: 1, Series: 2,
		Rule: rule.LabelKeyLength, Severity: rule.Error, Field: "metric.labels", Message: "too long",
		Before: `    { `, After: `"key": "v" }`,
	}
}

func render(t *testing.T, cfg Config, s Summary, findings ...Finding) string {
	t.Helper()
	var out strings.Builder
	w := NewWriter(&out, cfg)
	require.NoError(t, w.Write(findings))
	require.NoError(t, w.EndFile("a.json", nil))
	require.NoError(t, w.Close(&s))
	return out.String()
}

func TestTextCaretStandsUnderItsCharacter(t *testing.T) {
	f := sample()
	f.Before, f.After = "\t\"東京\x1b\": ", "1"
	assert.Equal(t, `a.json:12:7: error: too long (label-key-length)
  12 |   "東京\x1b": 1
     |               ^ request 1, series 2
  fix: Shorten the key.

`, render(t, Config{}, Summary{}, f))
}

func TestTextWithoutLines(t *testing.T) {
	f := sample()
	f.Line, f.Column, f.Before, f.After, f.Series = 0, 0, "", "", -1
	assert.Equal(t, "a.json: error: too long (label-key-length)\n  in request 1\n  fix: Shorten the key.\n\n",
		render(t, Config{}, Summary{}, f))
}

func TestTextSummary(t *testing.T) {
	assert.Equal(t, `Findings by rule (--all shows every one):
  1,002,000  error    point-past (1,001,995 not shown)
          1  error    bucket-sum
          3  warning  distribution-range

hint: try this

1,002,001 errors and 3 warnings in 2,000,000 series (10,000 requests, 1 file). 2 paths could not be read.
`, render(t, Config{}, Summary{
		Files: 1, Requests: 10_000, Series: 2_000_000, Unread: 2, Hint: "try this",
		Tallies: []Tally{
			{Rule: rule.DistributionRange, Severity: rule.Warning, Found: 3},
			{Rule: rule.BucketSum, Severity: rule.Error, Found: 1},
			{Rule: rule.PointPast, Severity: rule.Error, Found: 1_002_000, Folded: 1_001_995},
		},
	}))
}

func TestColourOnlyInText(t *testing.T) {
	for _, format := range Formats() {
		out := render(t, Config{Format: format, Palette: terminal.Palette{Enabled: true}}, Summary{}, sample())
		assert.Equal(t, format == Text, strings.Contains(out, "\x1b[1;31merror:"), format)
	}
}

func TestNoFormatLetsTextAct(t *testing.T) {
	const text = "x\x00\x1b[2J\r\n::stop-commands::x\xff"
	f := sample()
	f.File, f.Message, f.Field, f.Before, f.After = text, text, text, text, text
	for _, format := range Formats() {
		out := render(t, Config{Format: format}, Summary{}, f)
		for _, raw := range []string{"\x00", "\x1b", "\r", "\n::", "\xff"} {
			assert.NotContains(t, out, raw, format)
		}
	}
}

func TestGitHubEscapes(t *testing.T) {
	f := sample()
	f.File, f.Message = "./a,b:c%.json", "100%0A, ::x"
	assert.Equal(t,
		"::error file=a%2Cb%3Ac%25.json,line=12,col=7,title=label-key-length::"+
			"./a,b:c%25.json:12:7: request 1, series 2: 100%250A, ::x%0AFix: Shorten the key.\n",
		render(t, Config{Format: GitHub}, Summary{}, f))
}

func parseJUnit(t *testing.T, text string) []junitSuite {
	t.Helper()
	var parsed struct {
		Suites []junitSuite `xml:"testsuite"`
	}
	require.NoError(t, xml.Unmarshal([]byte(text), &parsed))
	return parsed.Suites
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	f := sample()
	f.Message = "]]></failure><b a=\"&\">\x00\ufffe\xff"
	suites := parseJUnit(t, render(t, Config{Format: JUnit}, Summary{}, f))
	require.Len(t, suites, 1)
	assert.Equal(t, `]]></failure><b a="&">\x00\ufffe\xff`, suites[0].Cases[0].Failure.Message)
}

func TestJUnitFailsWhatLintFails(t *testing.T) {
	f := sample()
	f.Severity = rule.Warning
	for failOn, want := range map[rule.Severity]int{rule.Error: 0, rule.Warning: 1} {
		out := render(t, Config{Format: JUnit, FailOn: failOn}, Summary{}, f)
		assert.Equal(t, want, parseJUnit(t, out)[0].Failures)
		assert.Contains(t, out, "warning: too long")
	}
}

func TestJUnitBoundsSuitesAndKeepsNamesApart(t *testing.T) {
	findings := slices.Repeat([]Finding{sample()}, maxSuiteCases+1)
	suites := parseJUnit(t, render(t, Config{Format: JUnit}, Summary{}, findings...))
	require.Len(t, suites, 2)
	names := map[string]bool{}
	for _, suite := range suites {
		assert.Len(t, suite.Cases, suite.Tests)
		assert.Equal(t, suite.Tests, suite.Failures)
		for _, c := range suite.Cases {
			names[c.Name] = true
		}
	}
	assert.Len(t, names, len(findings))
}

func TestSARIFResultsPointAtTheirRules(t *testing.T) {
	other := sample()
	other.Rule, other.Line, other.Column = rule.BucketSum, 0, 0
	out := render(t, Config{Format: SARIF}, Summary{}, sample(), other, sample())

	var log struct {
		Runs []struct {
			Tool    struct{ Driver sarifDriver }
			Results []sarifResult
		}
	}
	require.NoError(t, json.Unmarshal([]byte(out), &log))
	run := log.Runs[0]
	require.Len(t, run.Results, 3)
	require.Len(t, run.Tool.Driver.Rules, 2)
	for _, result := range run.Results {
		assert.Equal(t, result.RuleID, run.Tool.Driver.Rules[result.RuleIndex].ID)
	}
	assert.Equal(t, 2, strings.Count(out, `"region"`), "the schema has no line 0")
}

func TestSARIFText(t *testing.T) {
	for text, want := range map[string]string{
		`labels["a"] is "x\n"`:     `labels["a"] is "x\n"`,
		`value "{0}"`:              `value "{{0}}"`,
		`\[here](https://example)`: `\\\[here\](https://example)`,
	} {
		assert.Equal(t, want, sarifText(text).Text)
	}
}

func TestFileURI(t *testing.T) {
	for file, want := range map[string]string{
		"./dir/a.json":    "dir/a.json",
		"a b#1?é%.json":   "a%20b%231%3F%C3%A9%25.json",
		"12:00.json":      "./12:00.json",
		"/data/a b.jsonl": "file:///data/a%20b.jsonl",
	} {
		assert.Equal(t, want, fileURI(file))
		_, err := url.Parse(want)
		assert.NoError(t, err)
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	full := errors.New("disk full")
	for _, format := range Formats() {
		r, out := io.Pipe()
		require.NoError(t, r.CloseWithError(full))
		w := NewWriter(out, Config{Format: format})
		assert.ErrorIs(t, w.Write([]Finding{sample()}), full, format)
		assert.ErrorIs(t, w.Close(&Summary{}), full, format)
	}
}

func TestSARIFStaysUnderGitHubsLimitAndSaysWhatItLeftOut(t *testing.T) {
	rare := sample()
	rare.Rule = rule.BucketSum
	var log struct {
		Runs []struct {
			Results     []struct{ RuleID rule.ID }
			Invocations []sarifInvocation
		}
	}
	findings := append(slices.Repeat([]Finding{sample()}, 25_000), rare)
	require.NoError(t, json.Unmarshal([]byte(render(t, Config{Format: SARIF}, Summary{}, findings...)), &log))
	run := log.Runs[0]
	require.Len(t, run.Results, 24_001)
	assert.Equal(t, rule.BucketSum, run.Results[24_000].RuleID)
	assert.True(t, run.Invocations[0].Successful)
	assert.Contains(t, run.Invocations[0].Notifications[0].Message.Text, "1,000 errors of label-key-length")
}
