package cost

import (
	"regexp"
	"slices"
	"strings"
)

// suggest returns a configuration file that makes a metric cheaper. It removes the labels
// that multiply the metric, and writes it once a minute. If neither would help, it drops it.
func suggest(m *Metric, multipliers []Multiplier, values valueKind) string {
	var keys []string
	for i, label := range multipliers {
		// Labels such as a user and a session vary together, so removing one alone saves little.
		alsoLarge := label.Values >= fewSeries && 10*label.Values >= multipliers[0].Values
		if key := yamlText(label.Key); (i == 0 || alsoLarge) && label.Key != "quantile" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	lines := []string{"- metric: " + yamlText(regexp.QuoteMeta(m.Type))}
	if len(keys) > 0 {
		lines = append(lines, "without: ["+strings.Join(keys, ", ")+"]")
		switch values {
		case numbers:
			lines = append(lines, "gauge: mean # or sum, min, max, last")
		case otherValues:
			lines = append(lines, "gauge: last")
		}
	}
	if m.PointsPerMinute > 1.2*float64(m.Series) {
		lines = append(lines, "interval: 60s")
	}
	if len(lines) == 1 {
		lines = append(lines, "drop: true")
	}
	return "transforms:\n  " + strings.Join(lines, "\n    ") + "\n"
}

var plainWord = regexp.MustCompile(`^\w+$`)

// yamlText quotes a printable text. In single quotes, a backslash needs no escape.
func yamlText(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
