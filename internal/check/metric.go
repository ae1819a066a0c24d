package check

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// checkMetric checks the metric's type and label keys.
func (s *Scanner) checkMetric() {
	id := &s.identity
	if s.passed.metric && !id.Metric.Changed && id.MetricType == s.sample.Metric {
		return
	}
	errors, warnings := s.errors, s.warnings
	s.sample.Metric, s.sample.Labels, s.sample.Domain = id.MetricType, id.Metric.Keys, rule.DomainOf(id.MetricType)
	s.checkMetricType()
	s.checkLabelKeys()
	s.passed.metric = s.errors == errors && (s.mute || s.warnings == warnings)
}

func (s *Scanner) checkMetricType() {
	const field = "metric.type"
	name := s.sample.Metric
	if !utf8.ValidString(name) {
		return
	}
	host, path, _ := strings.Cut(name, "/")
	if fault := typeFault(name, host, path); fault != "" {
		s.refuse(rule.MetricTypeFormat, field, fault,
			invalidValue(field, name, "The metric type must be a URL-formatted string with a domain and non-empty path."))
		return
	}
	for element := range strings.SplitSeq(path, "/") {
		if element == "" || !IsAlphanumeric(rune(element[0])) {
			s.warn(rule.MetricTypeFormat, field, fmt.Sprintf(
				"the type's path element %s does not start with a letter or digit, as Google's naming conventions ask", series.Quote(element)))
			break
		}
	}

	switch limit := s.limits.MetricTypeLength; {
	case len(name) > limit:
		s.refuse(rule.MetricTypeLength, field, fmt.Sprintf("the type has %d characters; the limit is %d", len(name), limit),
			invalidValue(field, name, fmt.Sprintf("The metric type is more than %d characters long.", limit)))
	case len(name) > rule.DocumentedMetricTypeLength:
		s.warn(rule.MetricTypeLength, field, fmt.Sprintf("the type has %d characters; the documented limit is %d, though %d have been taken",
			len(name), rule.DocumentedMetricTypeLength, limit))
	}

	switch domain := s.sample.Domain; {
	case domain == rule.Foreign:
		s.refuse(rule.MetricDomainUnsupported, field, fmt.Sprintf("the domain %s is not one of Google's", series.Quote(host)),
			fmt.Sprintf("user defined metrics are not supported on the metric domain %q", host))
	case domain == rule.Reserved && !s.target.Service:
		s.refuse(rule.MetricDomainReserved, field, fmt.Sprintf("the domain %s belongs to a Google service", series.Quote(host)),
			"User does not have permission to write to metric "+name+".")
	case domain.UserDefined() && s.target.Service:
		s.warn(rule.MetricDomainUnsupported, field, "CreateServiceTimeSeries is documented to refuse user-defined metrics")
	}
}

func typeFault(name, host, path string) string {
	if !strings.Contains(host, ".") || path == "" {
		return fmt.Sprintf("the type %s is not a domain followed by a path", series.Quote(name))
	}
	for _, r := range name {
		if !IsAlphanumeric(r) && r != '.' && r != '/' && r != '_' && r != '-' && r != ':' {
			return fmt.Sprintf("the type holds %q; it may hold only letters, digits and ._:-/", r)
		}
	}
	return ""
}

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
		if !plain {
			s.refuseUnlessLenient(isLooseLabelKey(key), rule.LabelKeyFormat, labelField("metric", key),
				fmt.Sprintf("the label key %s does not match [A-Za-z][A-Za-z0-9_]*", series.Quote(key)),
				invalidValue("metric.labels", key, "Label key contains invalid characters."))
		} else if sample.Domain == rule.Prometheus && slices.Contains(prometheusTarget.Labels, key) {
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
	for i := range len(key) {
		if c := rune(key[i]); !isLetter(c) && (i == 0 || c != '_' && !IsAlphanumeric(c)) {
			return false
		}
	}
	return key != ""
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

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

// IsAlphanumeric reports whether r is an ASCII letter or digit.
func IsAlphanumeric(r rune) bool { return isLetter(r) || '0' <= r && r <= '9' }

func (s *Scanner) checkLabelValues() {
	if s.identity.Size() <= s.limits.LabelValueLength {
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

func (s *Scanner) checkKind(kind metric.MetricDescriptor_MetricKind) {
	const field = "metric_kind"
	switch domain := s.sample.Domain; {
	case kind < 0 || kind > metric.MetricDescriptor_CUMULATIVE:
		s.unsupportedKind(kind, domain.String(), fmt.Sprintf("the metric kind %d is not GAUGE, DELTA or CUMULATIVE", kind))
	case kind != metric.MetricDescriptor_DELTA:
	case domain == rule.Prometheus:
		s.refuse(rule.PrometheusDelta, field, "the metric kind is DELTA; a Prometheus metric is GAUGE or CUMULATIVE",
			"ingestion of prometheus delta metrics is not supported in this API")
	case domain == rule.External:
		s.unsupportedKind(kind, "external", "the metric kind is DELTA; an external metric is GAUGE or CUMULATIVE")
	case domain.UserDefined():
		s.unsupportedKind(kind, "custom", "the metric kind is DELTA; a user-defined metric is GAUGE or CUMULATIVE")
	}
}

func (s *Scanner) unsupportedKind(kind metric.MetricDescriptor_MetricKind, class, message string) *Reply {
	return s.refuse(rule.MetricKindUnsupported, "metric_kind", message, invalidValue("metricDescriptor.metricKind", kind.String(),
		whenCreating(s.sample.Metric, fmt.Sprintf("the %s metric kind is not supported for %s metrics.", kind, class))))
}
