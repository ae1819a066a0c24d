package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/sender"
	"github.com/tsgate/tsgate/writer"
)

// backlogAge is the age at which waiting points are a backlog, not ordinary traffic.
const backlogAge = 5 * time.Second

// A Snapshot is the relay's state at one time. Its JSON is the reply of /tsgate/stats,
// and a contract.
type Snapshot struct {
	// Points is Written + Rejected + Dropped + Unknown + Spooled + InMemory.
	Points   int64 `json:"points"`
	Written  int64 `json:"written"`
	Rejected int64 `json:"rejected"`
	Dropped  int64 `json:"dropped"`
	Unknown  int64 `json:"unknown"`
	// Spooled points wait on disk, and InMemory points wait in memory only.
	Spooled  int64 `json:"spooled"`
	InMemory int64 `json:"inMemory"`
	Requests int64 `json:"requests"`
	Retries  int64 `json:"retries"`
	// Lost leaves out the dropped points whose data another point holds.
	Lost int64 `json:"lost"`
	// UnitConflicts were sent in a unit that cannot be converted to their metric's.
	UnitConflicts int64 `json:"unitConflicts"`
	// Filtered points were left out by a transform. They are no loss, and are not among Points.
	Filtered int64 `json:"filtered"`

	Ready                bool    `json:"ready"`
	Delivering           bool    `json:"delivering"`
	OldestPendingSeconds float64 `json:"oldestPendingSeconds"`
	SpoolBytes           int64   `json:"spoolBytes"`
	SpoolLimitBytes      int64   `json:"spoolLimitBytes"`
	// SpoolFullSeconds is a forecast. It is nil unless a backlog is growing.
	SpoolFullSeconds *float64 `json:"spoolFullSeconds,omitempty"`
	spoolShare       float64

	Projects        []Project         `json:"projects"`
	Losses          []RuleLosses      `json:"losses"`
	Repairs         []RuleRepairs     `json:"repairs"`
	RefusedRequests map[Refusal]int64 `json:"refusedRequests"`
	OTLP            DataPoints        `json:"otlp"`
	Clients         []Client          `json:"clients"`
	SharedSeries    []SharedSeries    `json:"sharedSeries"`
	Totals          Totals            `json:"totals"`
	Cost            cost.Report       `json:"cost"`
	// ReloadError is empty unless the last reload of the settings failed.
	ReloadError string `json:"reloadError,omitempty"`

	Time    time.Time `json:"-"`
	Started time.Time `json:"started"`
	Version string    `json:"version"`

	destination string
	history     history
}

// Project is one project's part of a snapshot. The name is empty for points that name none.
type Project struct {
	Name     string `json:"project"`
	Points   int64  `json:"points"`
	Written  int64  `json:"written"`
	Rejected int64  `json:"rejected"`
	Dropped  int64  `json:"dropped"`
	Unknown  int64  `json:"unknown"`
	Pending  int64  `json:"pending"`
	Lost     int64  `json:"lost"`

	Losses               map[rule.ID]int64 `json:"-"`
	SpoolBytes           int64             `json:"spoolBytes"`
	OldestPendingSeconds float64           `json:"oldestPendingSeconds"`
	// Pause is nil while the project's points are being delivered.
	Pause *Pause `json:"pause,omitempty"`
}

// Pause says why a project's points are waiting.
type Pause struct {
	Since   time.Time `json:"since"`
	Rule    rule.ID   `json:"rule"`
	Message string    `json:"message"`
	Fix     string    `json:"fix"`
}

// RuleLosses counts the points that were lost to one rule.
type RuleLosses struct {
	Rule     rule.ID   `json:"rule"`
	Points   int64     `json:"points"`
	Examples []Example `json:"examples"`
}

// DataPoints counts OTLP data points by what the mapping made of them.
type DataPoints struct {
	Received int `json:"received"`
	Mapped   int `json:"mapped"`
	Baseline int `json:"baseline"`
	Stale    int `json:"stale"`
	Resent   int `json:"resent"`
	Rejected int `json:"rejected"`
}

// Snapshot returns the present state. ready is whether the relay can take points.
func (t *Tracker) Snapshot(from *sender.Sender, ready bool) *Snapshot {
	stats, delivery, table := from.Writer.Stats(), from.Writer.Projects(), from.Status()
	// A point that the table holds back waits as the writer's do.
	stats.Points += int64(table.Held)
	s := &Snapshot{
		Points: stats.Points, Written: stats.Written, Rejected: stats.Rejected, Dropped: stats.Dropped, Unknown: stats.Unknown,
		InMemory: stats.Pending(), Requests: stats.Requests, Retries: stats.Retries,
		Ready: ready, Delivering: true, OldestPendingSeconds: stats.OldestPending.Seconds(),
		SpoolBytes: stats.SpoolBytes, SpoolLimitBytes: t.cfg.SpoolLimit, spoolShare: from.SpoolShare(),
		Time: time.Now(), Started: t.started, Version: t.cfg.Version, destination: t.cfg.Destination,
	}
	if t.cfg.SpoolLimit > 0 {
		s.InMemory = min(stats.NotDurable, stats.Pending())
		s.Spooled = stats.Spooled + stats.Pending() - s.InMemory
	}

	s.addTotals(table)
	s.addRepairs(table)
	s.Filtered, s.Cost = table.Filtered, *t.cfg.Meter.Report(s.Time)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.addProjects(s, delivery)
	s.ReloadError = t.reloadError
	s.RefusedRequests, s.history = maps.Clone(t.refused), t.history
	s.OTLP = DataPoints{t.otlp.Points, t.otlp.Mapped, t.otlp.Baseline, t.otlp.Stale, t.otlp.Resent, t.otlp.Refused}
	s.Clients = []Client{}
	for name := range t.clients.Keys() {
		client, _ := t.clients.Get(name)
		s.Clients = append(s.Clients, client)
	}
	slices.SortFunc(s.Clients, func(a, b Client) int { return cmp.Or(cmp.Compare(b.Points, a.Points), cmp.Compare(a.Name, b.Name)) })
	if left, growing := t.history.fullIn(s.sample()); growing && s.hasBacklog() {
		s.SpoolFullSeconds = new(left.Seconds())
	}
	return s
}

// addProjects needs t.mu.
func (t *Tracker) addProjects(s *Snapshot, delivery map[string]writer.ProjectStats) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(delivery)), maps.Keys(t.projects))
	slices.Sort(names)
	byRule := map[rule.ID]int64{}
	s.Projects, s.Losses = []Project{}, []RuleLosses{}
	for _, name := range slices.Compact(names) {
		p := newProject(name, delivery[name])
		if p.Losses = maps.Clone(t.projects[name]); name == "" {
			// The writer has no counts for points that name no project.
			for _, n := range p.Losses {
				p.Points, p.Rejected = p.Points+n, p.Rejected+n
			}
		}
		for id, n := range p.Losses {
			byRule[id] += n
			p.Lost += n
			s.Lost += n
		}
		s.Delivering = s.Delivering && p.Pause == nil
		s.Projects = append(s.Projects, p)
	}
	for id, n := range byRule {
		s.Losses = append(s.Losses, RuleLosses{id, n, t.examples[id]})
	}
	slices.SortFunc(s.Losses, func(a, b RuleLosses) int { return cmp.Or(cmp.Compare(b.Points, a.Points), cmp.Compare(a.Rule, b.Rule)) })
}

func newProject(name string, stats writer.ProjectStats) Project {
	p := Project{
		Name: name, Points: stats.Points, Written: stats.Written, Rejected: stats.Rejected, Dropped: stats.Dropped, Unknown: stats.Unknown,
		Pending: stats.Pending(), SpoolBytes: stats.SpoolBytes, OldestPendingSeconds: stats.OldestPending.Seconds(),
	}
	if pause, id := stats.Pause, rule.ID(stats.Pause.Rule); !pause.Since.IsZero() {
		p.Pause = &Pause{Since: pause.Since, Rule: id, Message: clip(pause.Message), Fix: id.Rule().Fix}
	}
	return p
}

// Pending returns how many points are waiting.
func (s *Snapshot) Pending() int64 { return s.Spooled + s.InMemory }

func (s *Snapshot) hasBacklog() bool {
	return !s.Delivering || s.OldestPendingSeconds >= backlogAge.Seconds()
}

func (s *Snapshot) sample() sample {
	return sample{at: s.Time, written: s.Written, lost: s.Lost, pending: s.Pending(), spoolShare: s.spoolShare}
}
