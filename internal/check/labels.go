package check

import (
	"fmt"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

var prometheusTarget = rule.FindResource("prometheus_target")

func (s *Scanner) checkLabelKeys() {
	sample := &s.sample
	if n, limit := len(sample.Labels), s.limits.LabelsIn(sample.Domain); n > limit {
		s.refuse(rule.LabelCount, "metric.labels", fmt.Sprintf("the metric has %d labels; the limit is %d", n, limit),
			invalid("metric.labels", fmt.Sprintf("The metric %s has more than %d labels.", sample.Metric, limit)))
	}
	for i, key := range sample.Labels {
		plain := IsLabelKey(key)
		if !plain && !utf8.ValidString(key) {
			continue
		}
		ownRule := s.target.Telemetry && sample.Domain == rule.Prometheus
		if !plain && !ownRule {
			s.refuseUnlessLenient(isLooseLabelKey(key), rule.LabelKeyFormat, labelField("metric", key),
				fmt.Sprintf("the label key %s does not match [A-Za-z][A-Za-z0-9_]*", series.Quote(key)),
				invalidValue("metric.labels", key, "Label key contains invalid characters."))
		} else if !ownRule && sample.Domain == rule.Prometheus && slices.Contains(prometheusTarget.Labels, key) {
			s.warn(rule.LabelKeyFormat, labelField("metric", key),
				fmt.Sprintf("the label key %q is also a label of prometheus_target, which Google documents as refused", key))
		}
		if limit := s.limits.LabelKeyLength; len(key) > limit && utf8.RuneCountInString(key) > limit {
			s.refuse(rule.LabelKeyLength, labelField("metric", key),
				fmt.Sprintf("the label key %s has %d characters; the limit is %d", series.Quote(key), utf8.RuneCountInString(key), limit),
				invalidValue(fmt.Sprintf("labels[%d].key", i), key,
					whenCreating(sample.Metric, fmt.Sprintf(" the label key is more than %d characters long.", limit))))
		}
	}
}

// IsLabelKey reports whether key has the documented form.
func IsLabelKey(key string) bool {
	return key != "" && classes[key[0]] == letter && classesIn(key)&^(letter|digit|underscore) == 0
}

// isLooseLabelKey reports whether key is one that Google's own exporters send.
func isLooseLabelKey(key string) bool {
	for i, r := range key {
		if !unicode.IsLetter(r) && r != '_' && r != '.' && (i == 0 || !IsAlphanumeric(r)) {
			return false
		}
	}
	return key != ""
}

// IsAlphanumeric reports whether r is an ASCII letter or digit.
func IsAlphanumeric(r rune) bool { return r < utf8.RuneSelf && classes[r]&(letter|digit) != 0 }

func (s *Scanner) checkLabelValues() {
	if s.identity.Longest() <= s.limits.LabelValueLength {
		return
	}
	s.checkValuesOf("metric", &s.identity.Metric)
	s.checkValuesOf("resource", &s.identity.Resource)
}

func (s *Scanner) checkValuesOf(side string, labels *series.Labels) {
	limit := s.limits.LabelValueLength
	for i, key := range labels.Keys {
		if value := labels.Values[i]; len(value) > limit && utf8.ValidString(value) {
			s.tooLong(rule.LabelValueLength, labelField(side, key), "the value of label "+series.Quote(key), value, limit,
				invalidValue(side+".labels", key, fmt.Sprintf("Label value exceeds the maximum string size of %d characters.", limit)))
		}
	}
}

// tooLong reports text of more than limit bytes. Every Google text says that the
// limit is in characters, but it has been measured only with ASCII.
func (s *Scanner) tooLong(id rule.ID, field, what, text string, limit int, reply string) {
	if n := utf8.RuneCountInString(text); n > limit {
		s.refuse(id, field, fmt.Sprintf("%s has %d characters; the limit is %d", what, n, limit), reply)
		return
	}
	s.warn(id, field, fmt.Sprintf("%s has %d bytes; the limit of %d characters may count bytes", what, len(text), limit))
}
