package filter_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator/internal/query/filter"
)

var subject = &filter.Subject{
	Project: "demo", MetricType: "custom.googleapis.com/shop/level", ResourceType: "generic_task",
	MetricLabels:   map[string]string{"id": "7", "note": `say "hi"`, "blank": "", "a.b": "dot"},
	ResourceLabels: map[string]string{"location": "us-central1"},
}

var matches = map[string]bool{
	``: true,
	`metric.type = "custom.googleapis.com/shop/level"`:                true,
	`metric.type="custom.googleapis.com/shop/Level"`:                  false,
	`metric.type != "x"`:                                              true,
	`project = "demo" AND resource.type = "generic_task"`:             true,
	`project = "demo" resource.type = "global"`:                       false,
	`metric.labels.id = "7"`:                                          true,
	`metric.label.id = 7`:                                             true,
	`metric.labels."a.b" = "dot"`:                                     true,
	`metric.labels.ID = "7"`:                                          false,
	`metric.labels.note = "say \"hi\""`:                               true,
	`metric.labels.absent = ""`:                                       true,
	`metric.labels:blank`:                                             true,
	`metric.labels:"absent"`:                                          false,
	`resource.labels.location : "central"`:                            true,
	`metric.type = starts_with("custom.")`:                            true,
	`metric.type != starts_with("custom.")`:                           false,
	`metric.type = ends_with("shop")`:                                 false,
	`metric.type = has_substring("SHOP")`:                             false,
	`metric.type = has_substring("SHOP", true)`:                       true,
	`metric.type = has_substring("SHOP", false)`:                      false,
	`metric.labels.id = one_of("6", "7")`:                             true,
	`resource.labels.location = monitoring.regex.full_match("us")`:    false,
	`resource.labels.location = monitoring.regex.full_match("u|u.*")`: true,
	`metric.labels.id = monitoring.regex.full_match("\d")`:            true,
	`metric.labels.id = monitoring.regex.full_match("\\d")`:           true,
	`NOT metric.labels.id = "7"`:                                      false,
	`metric.labels.id = 7.0`:                                          true,
	`metric.labels.id != 7.5`:                                         true,
	`metric.labels.id > 6.5 AND metric.labels.id <= 7`:                true,
	`metric.labels.id < 7 OR metric.labels.id >= 1e1`:                 false,
	`metric.labels.note < 1`:                                          false,
	// OR binds tighter than AND.
	`project = "demo" OR project = "x" AND project = "y"`:   false,
	`project = "demo" OR (project = "x" AND project = "y")`: true,
}

func TestMatch(t *testing.T) {
	for text, want := range matches {
		f, err := filter.Parse(t.Context(), text)
		require.NoError(t, err, text)
		assert.Equal(t, want, f.Match(subject), text)
	}
}

func TestOneOfTakesAHundredLongStrings(t *testing.T) {
	f, err := filter.Parse(t.Context(), `metric.labels.id = one_of(`+strings.Repeat(`"`+strings.Repeat("x", 1024)+`", `, 99)+`"7")`)
	require.NoError(t, err)
	assert.True(t, f.Match(subject))
}

func TestAMatchStopsWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	f, err := filter.Parse(ctx, `project = monitoring.regex.full_match("d.*")`)
	require.NoError(t, err)
	require.True(t, f.Match(subject))
	cancel()
	assert.False(t, f.Match(subject), "the text was not read")
}

func TestMayMatchLeavesLabelsOpen(t *testing.T) {
	for text, want := range map[string]bool{
		`metric.type = "a" AND metric.labels.id = "1"`:     true,
		`metric.type = "a" AND NOT metric.labels.id = "1"`: true,
		`metric.type = "b" AND metric.labels.id = "1"`:     false,
		`metric.type = "b" OR resource.type = "global"`:    true,
	} {
		f, err := filter.Parse(t.Context(), text)
		require.NoError(t, err)
		assert.Equal(t, want, f.MayMatch("demo", "a"), text)
	}
}

func TestMalformed(t *testing.T) {
	for text, want := range map[string]string{
		`metric.type`:                                    "expected =, != or :",
		`metric.type =`:                                  "but the filter ends",
		`metric.type = custom`:                           "double quotes",
		`metric.type = 'a'`:                              "double quotes",
		`metric.type = "a`:                               "no closing quote",
		`Metric.Type = "a"`:                              "lower case",
		`metric.type = "a" and project = "b"`:            "found and",
		`metric.type = "a" AND`:                          "but the filter ends",
		`(metric.type = "a"`:                             "closing parenthesis",
		`metric.type = "a")`:                             "the end of the filter",
		`metric.labels = "a"`:                            "needs a key",
		`metric.type = begins("a")`:                      "no function begins",
		`metric.type = starts_with("a", "b")`:            "takes one string",
		`metric.type = monitoring.regex.full_match("(")`: "missing closing )",
		`metric.labels.id > ten`:                         "expected a number",
		strings.Repeat(`project = monitoring.regex.full_match("(0123456789){1000}") `, 100): "once their repeats",
		strings.Repeat("(", 100):                "nested more than 64",
		strings.Repeat(" ", filter.MaxLength+1): "the limit is 250000",
	} {
		_, err := filter.Parse(t.Context(), text)
		require.ErrorContains(t, err, want, text)
		_, unsupported := errors.AsType[*filter.UnsupportedError](err)
		assert.False(t, unsupported, text)
	}
}

func TestUnsupported(t *testing.T) {
	for _, text := range []string{`group.id = "1"`, `metadata.user_labels.a = "b"`, `metric.labels.id > "3"`, `select_slo_health("a")`,
		`metric.labels.id = "\u00e9"`, `metric.labels.id = starts_with("\\\x78")`} {
		_, err := filter.Parse(t.Context(), text)
		var unsupported *filter.UnsupportedError
		assert.ErrorAs(t, err, &unsupported, text)
	}
}

func FuzzParse(f *testing.F) {
	for text := range matches {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := filter.Parse(t.Context(), text)
		if err != nil {
			return
		}
		match := parsed.Match(subject)
		if match {
			require.True(t, parsed.MayMatch(subject.Project, subject.MetricType))
		}
		// The empty filter has no negation, and a long or deep one has no room for it.
		if negated, err := filter.Parse(t.Context(), "NOT ("+text+")"); err == nil {
			require.NotEqual(t, match, negated.Match(subject))
		}
	})
}
