package prometheus

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A Request gathers samples, and then holds the points that they give. After Reset it
// reuses its memory, so a sample costs no allocation.
type Request struct {
	// Batch has the projects of the samples at once, and their points once they are assembled.
	Batch    traffic.Batch
	Metadata []Metadata

	// defaults fill in what a series lacks. They are the configured ones, and then those of SetPlace.
	defaults, configured place
	replicated           bool

	samples   []Sample
	exemplars []seriesExemplar
	labels    []Label
	slots     slots
	// targets outlasts Reset, since a sender's next request has much the same ones.
	targets    map[place]*target
	lastTarget *target
	projects   map[string]bool
}

type seriesExemplar struct {
	series Series
	Exemplar
}

// maxKeptTargets bounds the targets that a Request keeps for its next use.
const maxKeptTargets = 1024

// Reset empties the request. The messages of its points are then no longer valid.
func (r *Request) Reset() {
	clear(r.samples)
	clear(r.exemplars)
	clear(r.labels)
	clear(r.Metadata)
	clear(r.Batch.Points)
	clear(r.projects)
	r.samples, r.exemplars, r.labels, r.Metadata = r.samples[:0], r.exemplars[:0], r.labels[:0], r.Metadata[:0]
	r.Batch = traffic.Batch{Points: r.Batch.Points[:0]}
	r.slots.used, r.lastTarget = 0, nil
	if len(r.targets) > maxKeptTargets {
		r.targets = nil
	}
}

// SetPlace gives the project and the location for the series that neither have one of their
// own nor get one from the Config.
func (r *Request) SetPlace(project, location string) {
	r.defaults[atProject], r.defaults[atLocation] = cmp.Or(r.configured[atProject], project), cmp.Or(r.configured[atLocation], location)
}

// Series makes a series of labels in any order, with __name__ among them. If they cannot be
// a series, it returns why, and the caller passes that to Refuse for each sample.
func (r *Request) Series(labels []Label, declared Type) (Series, *check.Finding) {
	s, p, first := Series{declared: declared}, place{}, len(r.labels)
	repeated := ""
	setOnce := func(field *string, l Label) {
		if *field != "" {
			repeated = l.Name
		}
		*field = l.Value
	}
	for _, l := range labels {
		switch i := placeIndex(l.Name); {
		case l.Value == "", l.Name == "__unit__":
			// In Prometheus, an empty label is no label.
		case i >= 0:
			setOnce(&p[i], l)
		case l.Name == "__name__":
			setOnce(&s.name, l)
		case l.Name == "__type__":
			if declared == NoType {
				s.declared = ParseType(l.Value)
			}
		case l.Name == boundLabel, l.Name == quantileLabel:
			r.labels = append(r.labels, Label{l.Name, respell(l.Value)})
		default:
			r.labels = append(r.labels, l)
		}
	}
	s.labels = slices.Clip(r.labels[first:])
	slices.SortFunc(s.labels, func(a, b Label) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(s.labels); i++ {
		if s.labels[i].Name == s.labels[i-1].Name {
			repeated = s.labels[i].Name
		}
	}
	for i := range p {
		if p[i] == "" {
			p[i] = r.defaults[i]
		}
	}
	if p[atProject] != r.defaults[atProject] && !r.projects[p[atProject]] {
		if _, ok := series.Project("projects/" + p[atProject]); !ok {
			return s, s.fault(rule.RequestName, "its project_id, %s, is not a project id or number", series.Quote(p[atProject]))
		}
	}
	s.target = r.target(p)
	switch {
	case s.name == "":
		return s, s.fault(rule.SeriesIncomplete, "it has no name; set the label __name__")
	case repeated != "":
		return s, s.fault(rule.PayloadSyntax, "it has the label %s twice", series.Quote(repeated))
	}
	return s, nil
}

func (r *Request) target(p place) *target {
	if r.lastTarget != nil && r.lastTarget.place == p {
		return r.lastTarget
	}
	t := r.targets[p]
	if t == nil {
		if t = newTarget(p, r.replicated); r.targets == nil {
			r.targets = map[place]*target{}
		}
		r.targets[t.place] = t
	}
	r.lastTarget = t
	return t
}

// Lacks returns "project_id" or "location" if the series has none from anywhere, or else "".
func (s *Series) Lacks() string {
	for _, i := range [...]int{atProject, atLocation} {
		if s.target != nil && s.target.place[i] == "" {
			return targetLabels[i]
		}
	}
	return ""
}

// Lacks is [Series.Lacks] for a point that has been mapped.
func Lacks(p *traffic.Point) string {
	s := Series{target: &target{place: place{atProject: p.Project, atLocation: p.Series.Resource.Labels["location"]}}}
	return s.Lacks()
}

// FlagFor returns the flag that gives every series a label that Lacks has named.
func FlagFor(label string) string {
	if label == targetLabels[atProject] {
		return "--project ID"
	}
	return "--resource location=REGION"
}

// Project returns the series' project. It is empty if the series has none, or an invalid one.
func (s *Series) Project() string {
	if s.target == nil {
		return ""
	}
	return s.target.project()
}

// lastTime is the end of the year 9999, past which a protobuf Timestamp is invalid.
const lastTime = 253402300799999

// Add adds a sample. A stale marker is left out, since the service has no such thing.
func (r *Request) Add(s Sample) {
	switch {
	case s.isStale():
	case s.Time <= 0:
		r.Refuse(s.Series, s.Position, s.fault(rule.PointPast, "its timestamp is %d, and must be milliseconds since 1970", s.Time))
	case s.Time > lastTime:
		r.Refuse(s.Series, s.Position, s.fault(rule.PointFuture, "its timestamp is %d, and must be milliseconds since 1970", s.Time))
	default:
		if s.Start < 0 || s.Start > s.Time {
			s.Start = 0
		}
		if project := s.target.project(); !r.projects[project] {
			r.projects[project], r.Batch.Projects = true, append(r.Batch.Projects, project)
		}
		r.samples = append(r.samples, s)
	}
}

// AddExemplar adds an exemplar. Only a histogram has a place for it.
func (r *Request) AddExemplar(s Series, e Exemplar) {
	r.exemplars = append(r.exemplars, seriesExemplar{s, e})
}

// Refuse counts one point of a series as lost.
func (r *Request) Refuse(s Series, position int, why *check.Finding) {
	found := *why
	found.Series = position
	r.Batch.Unmapped = append(r.Batch.Unmapped, traffic.Unmapped{Project: s.Project(), Finding: &found, Points: 1})
}

// fault returns a finding whose message starts with the series.
func (s *Series) fault(id rule.ID, format string, args ...any) *check.Finding {
	return &check.Finding{Rule: id, Severity: rule.Error, Message: s.String() + ": " + fmt.Sprintf(format, args...)}
}

// shownLabels is how many labels a message shows.
const shownLabels = 6

// String writes the series as a page would, shortened and with nothing unprintable.
func (s *Series) String() string {
	labels := slices.Clone(s.labels[:min(len(s.labels), shownLabels)])
	for _, i := range [...]int{atJob, atInstance} {
		if s.target != nil && s.target.place[i] != "" && !s.target.isPage() {
			labels = append(labels, Label{targetLabels[i], s.target.place[i]})
		}
	}
	return describe(s.name, labels, len(s.labels) > shownLabels)
}

func describe(name string, labels []Label, more bool) string {
	bare := func(text string) string { quoted := series.Quote(text); return quoted[1 : len(quoted)-1] }
	var shown []string
	for _, l := range labels {
		shown = append(shown, bare(l.Name)+"="+series.Quote(l.Value))
	}
	if more {
		shown = append(shown, "…")
	}
	if len(shown) == 0 && name != "" {
		return bare(name)
	}
	return bare(name) + "{" + strings.Join(shown, ",") + "}"
}

// encode writes the series for the store. It leaves out a target that the last one had.
func (s *Series) encode(e state.Encoder, last *target) state.Encoder {
	if s.target == last {
		e = e.Byte(0)
	} else {
		e = s.target.place.encode(e.Byte(1))
	}
	e = e.Text(s.name).Byte(byte(s.declared)).Uint(uint64(len(s.labels)))
	for _, l := range s.labels {
		e = e.Text(l.Name).Text(l.Value)
	}
	return e
}

func (r *Request) decodeSeries(d *state.Decoder, last *target) Series {
	s, first := Series{target: last}, len(r.labels)
	if d.Byte() != 0 || last == nil {
		s.target = r.target(decodePlace(d))
	}
	s.name, s.declared = d.Text(), Type(d.Byte())
	for range d.Len() {
		r.labels = append(r.labels, Label{d.Text(), d.Text()})
	}
	s.labels = slices.Clip(r.labels[first:])
	return s
}
