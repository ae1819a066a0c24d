package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

func (s *Scanner) checkResource() {
	id := &s.identity
	known := s.passed.resource
	if known == nil || known.Type != id.ResourceType || id.Resource.Changed {
		known = s.checkResourceLabels()
	}
	s.checkResourceType(known)
	for _, i := range id.LocationLabels {
		key, value := id.Resource.Keys[i], id.Resource.Values[i]
		if (value == "" || !slices.Contains(s.passed.locations[:], value)) && known != nil && slices.Contains(known.Labels, key) {
			s.checkLocation(key, value)
		}
	}
	for _, i := range id.ProjectLabels {
		s.checkProject(id.Resource.Keys[i], id.Resource.Values[i])
	}
}

// checkResourceLabels compares the label keys with the type's, and returns the
// type if it is known.
func (s *Scanner) checkResourceLabels() *rule.Resource {
	s.passed.resource = nil
	name, keys := s.identity.ResourceType, s.identity.Resource.Keys
	if s.sample.Domain == rule.Custom {
		name = cmp.Or(name, rule.GlobalResource)
	}
	known := rule.FindResource(name)
	if known == nil {
		return nil
	}
	before := s.tally
	var missing []string
	for _, key := range known.Labels {
		if !rule.IsProjectLabel(key) && !slices.Contains(keys, key) {
			missing = append(missing, key)
		}
	}
	if len(missing) > 0 {
		s.refuse(rule.ResourceLabelMissing, "resource.labels",
			fmt.Sprintf("the resource lacks %s, which %s needs", strings.Join(missing, ", "), name),
			"the set of resource labels is incomplete, missing ("+strings.Join(missing, " ")+")")
	}
	for _, key := range keys {
		if !slices.Contains(known.Labels, key) && utf8.ValidString(key) {
			s.refuse(rule.ResourceLabelUnknown, labelField("resource", key),
				fmt.Sprintf("%s has no label %s; its labels are %s", name, series.Quote(key), strings.Join(known.Labels, ", ")),
				"Unrecognized resource label: "+key)
		}
	}
	if s.quietSince(before) {
		s.passed.resource = known
	}
	return known
}

// checkResourceType checks that the metric may be written to the type. known is nil for a
// type that tsgate does not know.
func (s *Scanner) checkResourceType(known *rule.Resource) {
	const field = "resource.type"
	switch name, domain := s.identity.ResourceType, s.sample.Domain; {
	case domain == rule.Foreign:
		// The metric type is at fault, and what applies depends on how it is corrected.
	case name == "" && domain != rule.Custom:
		s.refuse(rule.ResourceType, field, "the resource has no type; only a custom metric may leave it out", "missing resource type")
	case known == nil && !utf8.ValidString(name):
	case s.descriptor != nil && !s.descriptor.AllowsResource(cmp.Or(name, rule.GlobalResource)):
		name = cmp.Or(name, rule.GlobalResource)
		s.refuse(rule.ResourceNotWritable, field,
			fmt.Sprintf("the descriptor does not list the resource type %s; it lists %s", series.Quote(name), series.Quote(strings.Join(s.descriptor.ResourceTypes, ", "))),
			notWritableReply(name))
	case !domain.UserDefined():
	case known == nil || known.Access == rule.ClientLibrary:
		s.refuseUnlessLenient(true, rule.ResourceType, field,
			series.Quote(name)+" is not a monitored resource type that is known to take user-defined metrics", fmt.Sprintf("unrecognized resource type %q", name))
	case known.Access != rule.Open:
		s.refuseUnlessLenient(known.Access == rule.Unlisted, rule.ResourceNotWritable, field,
			name+" is not among the resource types that take user-defined metrics", notWritableReply(name))
	case domain == rule.Prometheus && known != prometheusTarget && !s.mute:
		s.warn(rule.ResourceNotWritable, field, "the resource type is "+name+"; a Prometheus metric has been reported to fail on any type but prometheus_target")
	}
}

func notWritableReply(resourceType string) string {
	return "metrics cannot be written to " + resourceType +
		", see https://cloud.google.com/monitoring/custom-metrics/creating-metrics#which-resource for a list of writable resource types"
}

func (s *Scanner) checkProject(key, value string) {
	if s.project == "" || value == s.project || !utf8.ValidString(value) {
		return
	}
	switch series.MatchProject(s.project, value) {
	case series.SameProject:
	case series.MaybeSameProject:
		if !s.mute {
			s.warn(rule.ResourceProject, labelField("resource", key), fmt.Sprintf(
				"%s is %s and the request's project is %q; the number and the id must be of one project", key, series.Quote(value), s.project))
		}
	case series.OtherProject:
		reason := "if present, must be the project number or ID in the request name (" + s.target.Name + ")."
		if key != "project_id" {
			reason = "if present, must be the resource container ID in the request name " + s.target.Name
		}
		s.refuse(rule.ResourceProject, labelField("resource", key),
			fmt.Sprintf("%s is %s, but the request writes to %q", key, series.Quote(value), s.project),
			invalidValue("resource.labels."+key, value, reason))
	}
}

func (s *Scanner) checkLocation(key, value string) {
	if value == "global" {
		if s.identity.ResourceType == prometheusTarget.Type {
			s.warn(rule.ResourceLocation, labelField("resource", key), `the location is "global", which Google's collector forbids on prometheus_target`)
		}
		return
	}
	switch rule.ClassifyLocation(value) {
	case rule.KnownLocation:
		copy(s.passed.locations[1:], s.passed.locations[:])
		s.passed.locations[0] = value
	case rule.PlausibleLocation:
		if !s.mute {
			s.warn(rule.ResourceLocation, labelField("resource", key),
				fmt.Sprintf("the %s %s is not among the regions that tsgate knows", key, series.Quote(value)))
		}
	case rule.MalformedLocation:
		if utf8.ValidString(value) {
			s.refuse(rule.ResourceLocation, labelField("resource", key),
				fmt.Sprintf("the %s %s is not a region or zone", key, series.Quote(value)), storagePrefix+"Unrecognized region or location.")
		}
	}
}

// anonymous reports whether replicas would all write under this resource.
func (s *Scanner) anonymous() bool {
	return s.identity.BlankWriterLabel() != "" || s.identity.Global()
}
