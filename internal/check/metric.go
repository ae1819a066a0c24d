package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// maxPassedTypes is above the number of metrics that one process usually has.
const maxPassedTypes = 4096

// passedTypes holds the metric types that drew no finding. A process writes the same
// ones again and again, so they outlive a request.
type passedTypes struct {
	checker *Checker
	service bool
	domains map[string]rule.Domain
}

// keepFor forgets the types unless they passed under the same rules.
func (p *passedTypes) keepFor(c *Checker, service bool) {
	if p.checker != c || p.service != service {
		clear(p.domains)
		p.checker, p.service = c, service
	}
}

func (p *passedTypes) add(name string, domain rule.Domain) {
	if p.domains == nil {
		p.domains = map[string]rule.Domain{}
	}
	if len(p.domains) < maxPassedTypes {
		p.domains[name] = domain
	}
}

// checkMetric checks the metric's type and label keys.
func (s *Scanner) checkMetric() {
	id, sample := &s.identity, &s.sample
	domain, passed := s.types.domains[id.MetricType]
	if !passed {
		domain = rule.DomainOf(id.MetricType)
	}
	s.passed.keys = s.passed.keys && domain == sample.Domain
	sample.Metric, sample.Domain = id.MetricType, domain
	if before := s.tally; !passed {
		if s.checkMetricType(); s.tally == before {
			s.types.add(id.MetricType, domain)
		}
	}
	if !s.passed.keys || id.Metric.Changed {
		before := s.tally
		sample.Labels = id.Metric.Keys
		s.checkLabelKeys()
		s.passed.keys = s.quietSince(before)
	}
}

func (s *Scanner) checkMetricType() {
	if s.checkTypeSyntax() {
		s.checkDomain()
	}
}

// checkTypeSyntax reports whether the type is well enough formed to have a domain.
func (s *Scanner) checkTypeSyntax() bool {
	const field = "metric.type"
	name := s.sample.Metric
	host, path, _ := strings.Cut(name, "/")
	if !s.checkTypeFormat(name, host, path) {
		return false
	}

	switch limit := s.limits.MetricTypeLength; {
	case len(name) > limit:
		s.refuse(rule.MetricTypeLength, field, fmt.Sprintf("the type has %d characters; the limit is %d", len(name), limit),
			invalidValue(field, name, fmt.Sprintf("The metric type is more than %d characters long.", limit)))
	case len(name) > rule.DocumentedMetricTypeLength:
		s.warn(rule.MetricTypeLength, field, fmt.Sprintf("the type has %d characters; the documented limit is %d, though %d have been taken",
			len(name), rule.DocumentedMetricTypeLength, limit))
	}
	return true
}

func unsupportedDomainReply(host string) string {
	return fmt.Sprintf("user defined metrics are not supported on the metric domain %q", host)
}

func (s *Scanner) checkDomain() {
	const field = "metric.type"
	name := s.sample.Metric
	host, _, _ := strings.Cut(name, "/")
	switch domain := s.sample.Domain; {
	case domain == rule.Foreign:
		s.refuse(rule.MetricDomainUnsupported, field, fmt.Sprintf("the domain %s is not one of Google's", series.Quote(host)),
			unsupportedDomainReply(host))
	case domain == rule.Reserved && !s.target.Service:
		s.refuse(rule.MetricDomainReserved, field, fmt.Sprintf("the domain %s belongs to a Google service", series.Quote(host)),
			"User does not have permission to write to metric "+name+".")
	case domain.UserDefined() && s.target.Service:
		s.warn(rule.MetricDomainUnsupported, field, "CreateServiceTimeSeries is documented to refuse user-defined metrics")
	}
}

// Classes of byte.
const (
	letter = 1 << iota
	digit
	underscore
	punctuation
	slash
	illegal
)

var classes = func() (table [256]uint8) {
	for c := range table {
		switch {
		case 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z':
			table[c] = letter
		case '0' <= c && c <= '9':
			table[c] = digit
		default:
			table[c] = cmp.Or(map[int]uint8{'_': underscore, '.': punctuation, '-': punctuation, ':': punctuation, '/': slash}[c], illegal)
		}
	}
	return table
}()

func classesIn(s string) (all uint8) {
	for i := range len(s) {
		all |= classes[s[i]]
	}
	return all
}

// checkTypeFormat reports whether the type is well enough formed to check further.
func (s *Scanner) checkTypeFormat(name, host, path string) bool {
	const field = "metric.type"
	var fault string
	switch {
	case !strings.Contains(host, ".") || path == "":
		fault = fmt.Sprintf("the type %s is not a domain followed by a path", series.Quote(name))
	case classesIn(name)&illegal != 0:
		r, _ := utf8.DecodeRuneInString(name[strings.IndexFunc(name, func(r rune) bool { return r >= utf8.RuneSelf || classes[r] == illegal }):])
		fault = fmt.Sprintf("the type holds %q; it may hold only letters, digits and ._:-/", r)
	}
	if fault != "" {
		if utf8.ValidString(name) {
			s.refuse(rule.MetricTypeFormat, field, fault,
				invalidValue(field, name, "The metric type must be a URL-formatted string with a domain and non-empty path."))
		}
		return false
	}
	for more := true; more; {
		var element string
		if element, path, more = strings.Cut(path, "/"); element == "" || !IsAlphanumeric(rune(element[0])) {
			s.warn(rule.MetricTypeFormat, field, fmt.Sprintf(
				"the type's path element %s does not start with a letter or digit, as Google's naming conventions ask", series.Quote(element)))
			break
		}
	}
	return true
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

func (s *Scanner) checkKind(kind metric.MetricDescriptor_MetricKind) {
	const field = "metric_kind"
	switch domain := s.sample.Domain; {
	case kind < 0 || kind > metric.MetricDescriptor_CUMULATIVE:
		s.unsupportedKind(kind, domain.String(), fmt.Sprintf("the metric kind %d is not GAUGE, DELTA or CUMULATIVE", kind))
	case kind != metric.MetricDescriptor_DELTA, domain == rule.Prometheus && s.target.Telemetry:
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
