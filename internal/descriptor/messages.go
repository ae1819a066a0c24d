package descriptor

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"
)

// Declare creates a metric's descriptor from a copy of md, or replaces the one that
// exists and keeps its labels. It reports whether there was room.
func (s *Store) Declare(project string, md *metric.MetricDescriptor, now int64) bool {
	name, d := Name{project, md.Type}, fromMessage(proto.CloneOf(md))
	if old := s.Get(name); old != nil {
		d.Labels = union(old.Labels, d.Labels)
	}
	return s.putWithMessage(name, d, now)
}

// Assume makes md a metric's descriptor, if there is room. It does not count toward the
// project's rate of new descriptors. The store keeps md.
func (s *Store) Assume(project string, md *metric.MetricDescriptor) {
	before := s.Usage(project)
	s.putWithMessage(Name{project, md.Type}, fromMessage(md), 0)
	if after, counted := s.usage[project]; counted {
		after.minuteStart, after.created = before.minuteStart, before.created
		s.usage[project] = after
	}
}

// Describe sets a descriptor's unit and description where they are empty, as a written
// series does, if there is room.
func (s *Store) Describe(name Name, unit, description string) {
	old := s.Get(name)
	if old == nil {
		return
	}
	unit, description = cmp.Or(old.message.GetUnit(), unit), cmp.Or(old.message.GetDescription(), description)
	if unit == old.message.GetUnit() && description == old.message.GetDescription() {
		return
	}
	d := *old
	d.message = &metric.MetricDescriptor{}
	proto.Merge(d.message, old.message)
	d.message.Unit, d.message.Description = unit, description
	s.putWithMessage(name, d, d.learnedAt)
}

// putWithMessage stores a descriptor whose message is new, and reports whether there was room.
func (s *Store) putWithMessage(name Name, d Descriptor, now int64) bool {
	d.size = proto.Size(d.message)
	if !s.hasRoom(name) || s.bytes-sizeOf(s.Get(name))+d.size > MaxBytes {
		return false
	}
	s.put(name, d, now)
	return true
}

// Message returns a metric's descriptor as a new message, or nil.
func (s *Store) Message(name Name) *metric.MetricDescriptor {
	if d := s.Get(name); d != nil {
		return d.toMessage(name)
	}
	return nil
}

// Messages returns a project's descriptors as new messages, ordered by type.
func (s *Store) Messages(project string) []*metric.MetricDescriptor {
	types := slices.Collect(maps.Keys(s.listed.byType))
	for name := range s.byName.Keys() {
		if name.Project == project {
			types = append(types, name.Type)
		}
	}
	var all []*metric.MetricDescriptor
	for _, metricType := range sortedSet(types) {
		if md := s.Message(Name{project, metricType}); md != nil {
			all = append(all, md)
		}
	}
	return all
}
