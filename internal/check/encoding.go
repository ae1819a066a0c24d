package check

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// maxMetadataDepth stops a cyclic Struct. Real system labels nest two deep.
const maxMetadataDepth = 100

// checkEncoding finds the strings of a series that protobuf cannot marshal.
func (s *Scanner) checkEncoding() {
	ts := s.ts
	if !s.identity.SurelyUTF8() {
		s.validUTF8("metric.type", s.identity.MetricType)
		s.checkLabelEncoding("metric.labels", ts.Metric.Labels)
		s.validUTF8("resource.type", s.identity.ResourceType)
		s.checkLabelEncoding("resource.labels", ts.Resource.GetLabels())
	}
	if ts.Unit != "" || ts.Description != "" {
		s.validUTF8("unit", ts.Unit)
		s.validUTF8("description", ts.Description)
	}
	if ts.Metadata == nil {
		return
	}
	s.checkLabelEncoding("metadata.user_labels", ts.Metadata.UserLabels)
	if !validStruct(ts.Metadata.SystemLabels, maxMetadataDepth) {
		s.refuse(rule.InvalidUTF8, "metadata.system_labels",
			fmt.Sprintf("the system labels hold invalid UTF-8, or nest more than %d deep", maxMetadataDepth), notUTF8)
	}
}

func (s *Scanner) checkLabelEncoding(field string, labels map[string]string) {
	var faulty []string
	for key, value := range labels {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			faulty = append(faulty, key)
		}
	}
	slices.Sort(faulty)
	for _, key := range faulty {
		if at := fmt.Sprintf("%s[%q]", field, key); s.validUTF8(at, key) {
			s.validUTF8(at, labels[key])
		}
	}
}

func (s *Scanner) validUTF8(field, text string) bool {
	if text == "" || utf8.ValidString(text) {
		return true
	}
	offset := 0
	for {
		r, size := utf8.DecodeRuneInString(text[offset:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		offset += size
	}
	s.refuse(rule.InvalidUTF8, field,
		fmt.Sprintf("%s is not valid UTF-8: byte %d is %#x", series.Quote(text), offset, text[offset]), notUTF8)
	return false
}

func validStruct(s *structpb.Struct, depth int) bool {
	for key, value := range s.GetFields() {
		if !utf8.ValidString(key) || !validStructValue(value, depth-1) {
			return false
		}
	}
	return true
}

func validStructValue(v *structpb.Value, depth int) bool {
	if depth < 0 {
		return false
	}
	switch kind := v.GetKind().(type) {
	case *structpb.Value_StringValue:
		return kind == nil || utf8.ValidString(kind.StringValue)
	case *structpb.Value_StructValue:
		return kind == nil || validStruct(kind.StructValue, depth)
	case *structpb.Value_ListValue:
		return kind == nil || !slices.ContainsFunc(kind.ListValue.GetValues(), func(v *structpb.Value) bool {
			return !validStructValue(v, depth-1)
		})
	}
	return true
}
