package prometheus

import (
	"cmp"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/input"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/wire"
)

// A series is the TimeSeries that is being read. Its entries may fall into several pieces.
type series struct {
	labels   []prometheus.Label
	declared prometheus.Type
	start    int64

	// isMade is set if made and fault are those of the current piece.
	isMade, isForbidden bool
	made                prometheus.Series
	fault               *check.Finding
}

// make gives the series its form in the current piece, and returns what that costs.
func (d *decoder) make(s *series) (cost int, err error) {
	s.made, s.fault = d.piece.Series(s.labels, s.declared)
	switch s.made.Lacks() {
	case "project_id":
		return 0, input.ErrNoProject
	case "location":
		return 0, input.ErrNoLocation
	}
	if project := s.made.Project(); project != "" {
		err := d.allow(project)
		s.isForbidden, d.forbidden = err != nil, cmp.Or(d.forbidden, err)
	}
	for _, l := range s.labels {
		cost += len(l.Name) + len(l.Value)
	}
	s.isMade = true
	return cost, nil
}

// entry adds a sample, a native histogram or an exemplar to the piece. It returns the cost
// beyond that of any entry.
func (d *decoder) entry(s *series, field protowire.Number, message []byte) (cost int, err error) {
	if !s.isMade {
		if cost, err = d.make(s); err != nil {
			return 0, err
		}
	}
	if s.isForbidden {
		d.forbiddenEntries++
		return cost, nil
	}
	if field == d.exemplars {
		e, err := d.exemplar(message)
		if err == nil && s.fault == nil {
			d.piece.AddExemplar(s.made, e)
			d.read.exemplars++
		}
		return cost + len(e.Labels)*labelCost, err
	}

	sample := prometheus.Sample{Series: s.made, Position: d.read.samples + d.read.histograms}
	if field == seriesSamples {
		err = readSample(&sample, message)
		d.read.samples++
	} else {
		err = readNative(&sample, message)
		d.natives = append(d.natives, sample.Position)
		d.read.histograms++
		cost += nativeCost + nativeByteCost*len(message)
	}
	switch sample.Start = cmp.Or(sample.Start, s.start); {
	case err != nil:
	case s.fault != nil:
		d.piece.Refuse(s.made, sample.Position, s.fault)
	default:
		d.piece.Add(sample)
	}
	return cost, err
}

func readSample(s *prometheus.Sample, message []byte) error {
	f := wire.Read(message)
	for f.Next() {
		switch f.Number {
		case 1:
			s.Value = double(&f)
		case 2:
			s.Time = int64(f.Uint())
		case 3:
			s.Start = int64(f.Uint())
		}
	}
	if f.Err != nil {
		return errProtobuf(f.Err)
	}
	return nil
}

// exemplar needs no check of its own fields, since appendLabels has read them all.
func (d *decoder) exemplar(message []byte) (e prometheus.Exemplar, err error) {
	e.Labels, err = d.appendLabels(nil, message, exemplarLabels)
	for f := wire.Read(message); f.Next(); {
		switch f.Number {
		case 2:
			e.Value = double(&f)
		case 3:
			e.Time = int64(f.Uint())
		}
	}
	return e, err
}

// The fields of a Histogram, which are the same in both versions.
const (
	nativeSum            = 3
	nativeSchema         = 4
	nativeZeroInt        = 6
	nativeZeroFloat      = 7
	nativeNegativeDeltas = 9
	nativeNegativeCounts = 10
	nativePositiveSpans  = 11
	nativePositiveDeltas = 12
	nativePositiveCounts = 13
	nativeResetHint      = 14
	nativeTime           = 15
	nativeCustomBounds   = 16
	nativeStart          = 17

	gaugeHint = 3
)

var errTooManyBuckets = errOver("spans and buckets in one histogram", maxBuckets)

func readNative(s *prometheus.Sample, message []byte) (err error) {
	n, items := new(prometheus.Native), 0
	s.Native = n
	count := func() error {
		if items++; items > maxBuckets {
			return errTooManyBuckets
		}
		return nil
	}
	appendTo := func(list *[]float64) func(float64) error {
		return func(f float64) error {
			*list = append(*list, f)
			return count()
		}
	}
	// An integer count is the difference from the one before.
	var negative, positive int64
	addTo := func(list *[]float64, last *int64) func(uint64) error {
		return func(delta uint64) error {
			*last += protowire.DecodeZigZag(delta)
			return appendTo(list)(float64(*last))
		}
	}

	f := wire.Read(message)
	for err == nil && f.Next() {
		switch f.Number {
		case nativeSum:
			n.Sum = double(&f)
		case nativeSchema:
			n.Schema = int32(protowire.DecodeZigZag(f.Uint()))
		case nativeZeroInt:
			n.ZeroCount = float64(f.Uint())
		case nativeZeroFloat:
			n.ZeroCount = double(&f)
		case nativeNegativeDeltas:
			err = varints(&f, addTo(&n.Negative, &negative))
		case nativeNegativeCounts:
			err = doubles(&f, appendTo(&n.Negative))
		case nativePositiveSpans:
			var span prometheus.Span
			span, err = readSpan(f.Value())
			n.Spans, err = append(n.Spans, span), cmp.Or(err, count())
		case nativePositiveDeltas:
			err = varints(&f, addTo(&n.Positive, &positive))
		case nativePositiveCounts:
			err = doubles(&f, appendTo(&n.Positive))
		case nativeResetHint:
			n.IsGauge = f.Uint() == gaugeHint
		case nativeTime:
			s.Time = int64(f.Uint())
		case nativeCustomBounds:
			err = doubles(&f, appendTo(&n.Bounds))
		case nativeStart:
			s.Start = int64(f.Uint())
		}
	}
	if f.Err != nil {
		return errProtobuf(f.Err)
	}
	return err
}

func readSpan(message []byte) (span prometheus.Span, err error) {
	f := wire.Read(message)
	for f.Next() {
		switch f.Number {
		case 1:
			span.Offset = int32(protowire.DecodeZigZag(f.Uint()))
		case 2:
			span.Length = uint32(f.Uint())
		}
	}
	if f.Err != nil {
		return span, errProtobuf(f.Err)
	}
	return span, nil
}
