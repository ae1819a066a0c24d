package status

import (
	"time"

	"github.com/tsgate/tsgate/internal/pipeline"
)

// Totals is the state of the table that keeps totals exact.
type Totals struct {
	// Streams are tracked, up to StreamLimit. Full is also set if their memory has run out.
	Streams     int64 `json:"streams"`
	StreamLimit int64 `json:"streamLimit"`
	Full        bool  `json:"full"`
	// UntrackedPoints were passed on unchanged, because the table was full.
	UntrackedPoints int64 `json:"untrackedPoints"`
	// WaitingSamples are Prometheus' samples that wait for a type, and its histograms that wait for
	// parts. They are not yet points.
	WaitingSamples int64 `json:"waitingSamples"`
	// MergedSeries counts the series that add up several streams. Merged has those with the most.
	MergedSeries int64    `json:"mergedSeries"`
	Merged       []Merged `json:"merged"`
}

// Merged is a series that adds up several streams.
type Merged struct {
	Series   string    `json:"series"`
	Streams  int64     `json:"streams"`
	LastSeen time.Time `json:"lastSeen"`
}

// SharedSeries is a series with two writers that cannot be told apart, and so have one name.
type SharedSeries struct {
	Series   string    `json:"series"`
	Clients  [2]string `json:"clients"`
	LastSeen time.Time `json:"lastSeen"`
}

func (s *Snapshot) addTotals(table pipeline.Status) {
	s.Totals = Totals{int64(table.Streams), int64(table.Limit), table.Full, table.Untracked, int64(table.Waiting), int64(table.Merged), []Merged{}}
	for _, e := range table.MergedSeries {
		s.Totals.Merged = append(s.Totals.Merged, Merged{clip(e.Series), int64(e.Streams), e.LastSeen})
	}
	s.SharedSeries = []SharedSeries{}
	for _, e := range table.SharedSeries {
		s.SharedSeries = append(s.SharedSeries, SharedSeries{clip(e.Series), [2]string{e.Producer, e.Producer}, e.LastSeen})
	}
}
