package check

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// checkMetric checks the metric's type and label keys.
func (s *Scanner) checkMetric() {
	id, sample := &s.identity, &s.sample
	domain, passed := s.families.find(id.MetricType)
	s.passed.keys = s.passed.keys && domain == sample.Domain
	sample.Metric, sample.Domain = id.MetricType, domain
	if before := s.tally; !passed {
		if s.checkMetricType(); s.tally == before {
			s.families.add(id.MetricType, domain)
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
		s.refuseUnlessLenient(!rule.KnownToRefuse(host), rule.MetricDomainReserved, field, fmt.Sprintf("the domain %s belongs to a Google service", series.Quote(host)),
			"User does not have permission to write to metric "+name+".")
	case domain.UserDefined() && s.target.Service:
		s.refuse(rule.MetricDomainUnsupported, field, "the metric is user-defined, and CreateServiceTimeSeries takes only the metrics of Google's services",
			unsupportedDomainReply(host)+" in CreateServiceTimeSeries")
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
