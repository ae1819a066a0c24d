package check

import (
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Declaration returns the findings that CreateMetricDescriptor would have for md in an
// empty project. Each Field is a path from the descriptor.
func (c *Checker) Declaration(md *metric.MetricDescriptor) []Finding {
	return c.scanDeclaration(md).takeForDeclaration()
}

// ListedDescriptor is Declaration for an entry in a user's list of descriptors. Such a
// list may also describe Google's built-in metrics, which nobody creates, so those pass.
func (c *Checker) ListedDescriptor(md *metric.MetricDescriptor) []Finding {
	if domain := rule.DomainOf(md.GetType()); domain != rule.Foreign && !domain.UserDefined() {
		return nil
	}
	return c.Declaration(md)
}

// scanDeclaration returns a scanner that has checked md, and holds its shape as the sample.
func (c *Checker) scanDeclaration(md *metric.MetricDescriptor) *Scanner {
	s := new(Scanner)
	s.Reset(c, Target{Unnamed: true})
	if md == nil {
		s.missingFromDeclaration("metric_descriptor", "metricDescriptor: The request must contain a descriptor.")
		return s
	}
	shape := descriptor.ShapeOf(md)
	s.sample = Sample{Family: &Family{Metric: md.Type, Domain: rule.DomainOf(md.Type), Labels: shape.Labels}, Kind: shape.Kind, ValueType: shape.ValueType, End: s.now}
	if s.checkTypeSyntax() && !s.sample.Domain.UserDefined() {
		host, _, _ := strings.Cut(md.Type, "/")
		s.refuse(rule.DescriptorInvalid, "type", fmt.Sprintf("a descriptor cannot be created under %s, which is not a user-defined domain", series.Quote(host)),
			invalidValue("metricDescriptor.type", md.Type, unsupportedDomainReply(host)))
	}
	if md.MetricKind == unsetKind {
		s.missingFromDeclaration("metric_kind", "metricDescriptor.metricKind: The descriptor does not have the metric kind set.")
	}
	if md.ValueType == unsetValueType {
		s.missingFromDeclaration("value_type", "metricDescriptor.valueType: The descriptor does not have the value type set.")
	}
	s.checkLabelKeys()
	s.checkDeclaredLabels(md.Labels)
	s.checkKind(md.MetricKind)
	s.checkValueType()
	return s
}

func (s *Scanner) missingFromDeclaration(field, reply string) {
	s.refuse(rule.DescriptorInvalid, field, field+" is not set", "Request was missing field "+reply)
}

func (s *Scanner) checkDeclaredLabels(labels []*label.LabelDescriptor) {
	seen := make(map[string]bool, len(labels))
	for i, l := range labels {
		field, key := fmt.Sprintf("labels[%d]", i), l.GetKey()
		if seen[key] {
			s.refuse(rule.DescriptorInvalid, field+".key", "the label key "+series.Quote(key)+" is listed twice",
				invalidValue(field+".key", key, "The descriptor lists this label key more than once."))
		}
		seen[key] = true
		if valueType := l.GetValueType(); valueType != label.LabelDescriptor_STRING && s.sample.Domain == rule.Workload {
			s.refuse(rule.DescriptorInvalid, field+".value_type",
				fmt.Sprintf("the label %s is %s; a workload metric's labels must be STRING", series.Quote(key), valueType),
				invalidValue(field+".valueType", valueType.String(),
					"Metric labels for this user-defined metric are required to be of type 'STRING': workload.googleapis.com"))
		}
	}
}

// takeForDeclaration is Take, with the paths of the rules that a declaration shares with
// a series changed to the descriptor's fields.
func (s *Scanner) takeForDeclaration() []Finding {
	findings := s.Take()
	for i := range findings {
		switch f := &findings[i]; {
		case f.Field == "metric.type":
			f.Field = "type"
		case strings.HasPrefix(f.Field, "metric.labels"):
			f.Field = "labels"
		case strings.HasPrefix(f.Field, "points"):
			f.Field = "value_type"
		}
	}
	return findings
}

// checkRedeclaration checks the scanned declaration against the descriptor that exists.
func (s *Scanner) checkRedeclaration(old *descriptor.Descriptor) {
	sample := &s.sample
	var id rule.ID
	switch {
	case cmp.Or(old.Kind, sample.Kind) != sample.Kind:
		id = rule.MetricKindMismatch
	case cmp.Or(old.ValueType, sample.ValueType) != sample.ValueType:
		id = rule.ValueTypeMismatch
	default:
		s.checkLabelTotal(sample, old, old.MissingLabels(sample.Labels))
		return
	}
	s.refuse(id, "metric_descriptor",
		fmt.Sprintf("%s is declared as %s %s, but exists as %s %s", sample.Metric, sample.Kind, sample.ValueType, old.Kind, old.ValueType),
		"Errors during metric descriptor creation: {(metric: "+sample.Metric+", error: The metric already exists.)}.").Code = codes.AlreadyExists
}
