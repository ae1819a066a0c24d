// Package status records what a relay has done, and shows it as JSON, as Prometheus
// metrics and as a page. Its memory does not grow with the traffic.
package status

import (
	"cmp"
	"strings"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

const (
	// maxProjects bounds the projects whose losses are counted apart. Clients choose the names.
	maxProjects = 500
	maxClients  = 50

	examplesPerRule = 3
	// exampleInterval is how often a rule that has all of its examples gets a newer one.
	exampleInterval = 10 * time.Second
	exampleBytes    = 600
)

// Config describes the relay.
type Config struct {
	Version string
	// Destination names where points go, for people.
	Destination string
	// SpoolLimit is the spool's size in bytes, or 0 if there is no spool.
	SpoolLimit int64
	// Meter is the one that the pipeline feeds.
	Meter *cost.Meter
}

// A Tracker records what the writer's own counts leave out. It is safe for concurrent
// use, and no method waits for I/O.
type Tracker struct {
	cfg     Config
	started time.Time

	mu       sync.Mutex
	projects map[string]map[rule.ID]int64
	examples map[rule.ID][]Example
	refused  map[Refusal]int64
	otlp     otlp.Counts
	clients  lru.Map[string, Client]
	history  history
	// reloadError is empty unless the last reload failed.
	reloadError string
}

// NewTracker returns a tracker whose history starts now.
func NewTracker(cfg Config) *Tracker {
	now := time.Now()
	return &Tracker{
		cfg: cfg, started: now, history: history{{at: now}},
		projects: map[string]map[rule.ID]int64{}, examples: map[rule.ID][]Example{}, refused: map[Refusal]int64{},
	}
}

// An Example is one lost point.
type Example struct {
	Time    time.Time `json:"time"`
	Series  string    `json:"series"`
	Client  string    `json:"client"`
	Message string    `json:"message"`
}

// Lost counts a point that the writer lost. It calls example only if it will keep the result.
func (t *Tracker) Lost(project string, id rule.ID, example func() Example) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.project(project)[id]++
	t.addExample(id, example)
}

// project needs t.mu. Projects past the bound are counted under the empty name.
func (t *Tracker) project(name string) map[rule.ID]int64 {
	if t.projects[name] == nil && len(t.projects) >= maxProjects {
		name = ""
	}
	if t.projects[name] == nil {
		t.projects[clip(name)] = map[rule.ID]int64{}
	}
	return t.projects[clip(name)]
}

// addExample needs t.mu. A rule's examples are newest first, and of different series.
func (t *Tracker) addExample(id rule.ID, example func() Example) {
	kept, now := t.examples[id], time.Now()
	if len(kept) == examplesPerRule && now.Sub(kept[0].Time) < exampleInterval {
		return
	}
	e := example()
	newest := []Example{{Time: now, Series: clip(e.Series), Client: clip(e.Client), Message: clip(e.Message)}}
	for _, old := range kept {
		if len(newest) < examplesPerRule && (old.Series != e.Series || old.Client != e.Client) {
			newest = append(newest, old)
		}
	}
	t.examples[id] = newest
}

// clip bounds a client's text.
func clip(s string) string {
	if len(s) > exampleBytes {
		return series.Truncate(s, exampleBytes) + "…"
	}
	return s
}

// A Refusal is why a whole request was refused. Its points are not counted.
type Refusal string

// Refusals. They are the values of the label "reason".
const (
	NoRoom          Refusal = "no-room"
	Busy            Refusal = "busy"
	TooLarge        Refusal = "too-large"
	TooSlow         Refusal = "too-slow"
	Malformed       Refusal = "malformed"
	Unauthenticated Refusal = "unauthenticated"
	OtherProject    Refusal = "project"
	OtherMethod     Refusal = "method"
	OtherSignal     Refusal = "signal"
	NoProject       Refusal = "no-project"
	NoLocation      Refusal = "no-location"
)

var refusalMeanings = map[Refusal]string{
	NoRoom:          "There was no room for the points. A client that does not retry has lost them.",
	Busy:            "Too many requests were in progress. A client that does not retry has lost its points.",
	TooLarge:        "The request was too large. The client must send its points in several.",
	TooSlow:         "The body stopped arriving.",
	Malformed:       "The body could not be decoded, or the URL is not one of the API's.",
	Unauthenticated: "The caller did not give the token of `--token-file`.",
	OtherProject:    "The project is not in `--allow-project`.",
	OtherMethod:     "The relay does not take reads or deletions.",
	OtherSignal:     "The relay does not take traces or logs. No point was lost.",
	NoProject:       "The request named no project, and the relay had found none yet. Give `--project`.",
	NoLocation:      "A Prometheus series had no location. Give `--resource location=REGION`.",
}

// Refused counts a request that was refused whole.
func (t *Tracker) Refused(why Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused[why]++
}

// Reloaded records how the last reload of the settings ended.
func (t *Tracker) Reloaded(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reloadError = ""; err != nil {
		t.reloadError = clip(err.Error())
	}
}

// Mapped counts the data points of an OTLP export that was taken.
func (t *Tracker) Mapped(counts otlp.Counts) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.otlp.Add(counts)
}

// A Client is a program that has written through the relay.
type Client struct {
	// Name is its service.name, or else its host and user agent.
	Name     string    `json:"client"`
	Points   int64     `json:"points"`
	LastSeen time.Time `json:"lastSeen"`
}

// Received counts a client's points. Only the most recent clients are kept.
func (t *Tracker) Received(client string, points int) {
	client = strings.Clone(clip(cmp.Or(client, "unnamed")))
	t.mu.Lock()
	defer t.mu.Unlock()
	c, _ := t.clients.Get(client)
	t.clients.Put(client, Client{Name: client, Points: c.Points + int64(points), LastSeen: time.Now()})
	t.clients.Trim(maxClients)
}
