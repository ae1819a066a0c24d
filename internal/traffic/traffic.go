// Package traffic is what every input gives the pipeline: a [Batch] of points, each with
// where it came from, which stream it belongs to, and how its value adds up.
package traffic

import (
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// A Batch is one request, or one piece of a request that is too large to decode at once.
type Batch struct {
	// Source names the sender, for reports of loss.
	Source string
	Points []Point
	// Unmapped is the input that gave no series. The pipeline only counts it.
	Unmapped []Unmapped
	// Copies is shared by the pieces of one request. It may be nil for a request of one piece.
	Copies Copies
	// Final is set if no batch follows, so that no point need be held back.
	Final bool
	// Telemetry is set for series that the Telemetry API would make, which has rules of its own.
	Telemetry bool
	// Received, if set, stands in for the clock of the rules.
	Received time.Time

	// Assemble, if set, runs first under the pipeline's lock. It is for input whose points
	// need earlier requests, and appends them to the batch. Projects names their projects.
	Assemble func(store *state.Store, now time.Time)
	Projects []string
	// Waits is set by Assemble if some of the input is now in the store alone.
	Waits bool
}

// Copies counts the equal deltas of one request. Each copy is a delta of its own.
type Copies map[series.Key]uint64

// AppendSeries appends each point of a TimeSeries, which is the one at index in its request.
func (b *Batch) AppendSeries(to Destination, index int, ts *monitoringpb.TimeSeries) {
	p := Point{Destination: to, Series: ts, Position: prepare.Position{Series: index}, Kind: AsStated, Producer: anonymous}
	switch len(ts.GetPoints()) {
	case 0:
		p.Position.Point = prepare.NoPoint
		fallthrough
	case 1:
		b.Points = append(b.Points, p)
		return
	}
	for i, point := range ts.Points {
		p.Series, p.Position.Point = series.WithPoints(ts, point), i
		b.Points = append(b.Points, p)
	}
}

// anonymous is the producer of a TimeSeries, which says nothing of one.
var anonymous = new(Producer)

// An Output is a point as it leaves the pipeline.
type Output struct {
	Destination
	Series *monitoringpb.TimeSeries
	// Index is that of the batch's point that it is made from. It is -1 for a point that was
	// held from an earlier batch.
	Index int
}

// A Destination is a project, and the method that writes to it.
type Destination struct {
	// Project is empty in a file that names none.
	Project string
	// Service is set for CreateServiceTimeSeries.
	Service bool
}

// Target returns the destination as the rules take it.
func (d Destination) Target(telemetry bool, received time.Time) check.Target {
	target := check.Target{Unnamed: d.Project == "", Service: d.Service, Telemetry: telemetry, Received: received}
	if !target.Unnamed {
		target.Name = "projects/" + d.Project
	}
	return target
}

// A Point is one value of one stream. The pipeline never removes or reorders a batch's
// points: it sets their Outcome, so an input finds each where it put it.
type Point struct {
	Destination
	// Series has this point alone. Its messages may be shared with other points, so a step
	// that changes one puts a copy here. The pipeline keeps none after it returns.
	Series *monitoringpb.TimeSeries
	// Position is where the point is in the input. Reports of loss carry it.
	Position prepare.Position
	Kind     Kind
	// Base2 is set for a distribution whose exponential buckets are those of OpenTelemetry
	// and Prometheus. Their scale and range change from point to point.
	Base2 bool

	// Producer is never nil.
	Producer *Producer
	// Attributes is a hash of all that tells the stream from another and that Series does
	// not show, other than its start time.
	Attributes uint64
	// Start is the stream's start time in microseconds, or 0 if it has none. The pipeline
	// reads it in place of the start time in Series, which must be valid even so: a CUMULATIVE
	// series with no start time of its own is given one just before its end.
	Start int64

	// InputKey is the key that Series had before a step changed its identity, or zero. A
	// stream is known by it, so its last value follows it to another series.
	InputKey series.Key
	// Shaping is set by the transforms.
	Shaping Shaping

	Outcome Outcome
	// Finding says why, if the Outcome is Refused or Forbidden.
	Finding *check.Finding
	// Warning is a fault that only the pipeline can see, and that does not stop the point.
	Warning *check.Finding
	// Repairs are the changes that were made to the point.
	Repairs []repair.Change
}

// Kind says how the values of a stream add up.
type Kind uint8

const (
	// Opaque points are only checked and sent.
	Opaque Kind = iota
	// Gauge is a value at one time.
	Gauge
	// Info is a gauge that every export repeats, such as target_info.
	Info
	// Counter is a number or a distribution that grows from its start time.
	Counter
	// Sum is a Counter that may fall, such as the sum of a summary.
	Sum
	// Delta is an increase of a number or a distribution. Its series is CUMULATIVE.
	Delta
	// UpDown is a level that adds up over streams, such as the length of a queue. Its
	// series is a GAUGE.
	UpDown
	// UpDownDelta is a change of such a level.
	UpDownDelta
	// AsStated leaves it to the pipeline to read the kind and the start time from Series.
	AsStated
)

// A Producer is the program behind some points of one request, such as an OTLP resource.
// The points that share one are those that it sent together.
type Producer struct {
	// ID is a hash of Attributes. It is the same in every process.
	ID uint64
	// Attributes are those of the resource, whether or not the series show them.
	Attributes map[string]string
	// Request tells the requests of one batch apart, where a batch holds several.
	Request int
	// SDK is set if an OpenTelemetry SDK made the points. Its start times are exact.
	SDK bool
	// Replicated is set if the sender may replay samples, and may have a replica that sends
	// the same streams a moment later. Such points are copies, and are never added up.
	Replicated bool
}

// Shaping is what the transforms ask of the totals table.
type Shaping struct {
	// Interval is the least time between the series' points, in microseconds, or 0.
	Interval int64
	// Merge says how a Gauge is combined with the other streams of its series.
	Merge Merge
}

// Merge is a way to combine the gauges of several streams.
type Merge uint8

// The ways to merge. With NoMerge, the gauges of different producers are kept apart.
const (
	NoMerge Merge = iota
	MergeSum
	MergeMin
	MergeMax
	MergeMean
	MergeLast
)

// Outcome is what the pipeline made of a point. A step skips the points that have one.
type Outcome uint8

const (
	// Undecided points go on to the next step.
	Undecided Outcome = iota
	// Taken points are sent, or a point that is sent or held has their data.
	Taken
	// Baseline points had no start time. Later points are measured from them.
	Baseline
	// Resent points had been counted already.
	Resent
	// Filtered points were left out by a transform.
	Filtered
	// Refused points are lost, in whole or in part.
	Refused
	// Forbidden points are for a project that the sender may not use. They are in no count.
	Forbidden
)

// Refuse ends the point as lost.
func (p *Point) Refuse(why *check.Finding) { p.Outcome, p.Finding = Refused, why }

// Unmapped is some of the input that broke a rule before it could become a series.
type Unmapped struct {
	// Project is empty if it is not known.
	Project string
	Finding *check.Finding
	Points  int
}
