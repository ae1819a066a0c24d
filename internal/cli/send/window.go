package send

import (
	"cmp"
	"iter"
	"slices"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A slice is some of a window's points, as a batch.
type slice struct {
	traffic.Batch
	// origins is parallel to the batch's points.
	origins []origin
}

// A window sorts the input's points by time. It keeps them in wire format, because messages take
// several times the memory. What does not fit in memory waits in temporary files.
type window struct {
	held []heldPoint
	runs runs
	// points counts all that the window has taken. bytes is the memory of those in held, and
	// pinned is the memory that a spill does not free.
	points, bytes, pinned int
	opened                time.Time
	// isLast is set if the input has ended.
	isLast bool

	// attributes has those of each producer, by its id.
	attributes map[uint64]map[string]string
	// messages has the series that the wire format cannot hold, such as one with invalid UTF-8.
	messages []*monitoringpb.TimeSeries

	identity series.Identity
	scratch  []byte
	record   state.Encoder
}

// A heldPoint is one point, and what it is sorted by.
type heldPoint struct {
	end int64 // in Unix seconds
	// head is a hash of the metric and the resource, and order the point's index in the input.
	head   uint64
	order  int
	record []byte
}

func compareHeld(a, b heldPoint) int {
	return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(a.head, b.head), cmp.Compare(a.order, b.order))
}

// What a window's own bookkeeping costs, and what messages cost for each byte of wire format.
const (
	bytesPerPoint     = 80
	bytesPerAttribute = 150
	bytesPerMessage   = 1500
	messageFactor     = 10
)

// isFull reports whether the window must be drained, because a spill would not make room.
func (w *window) isFull() bool { return w.pinned >= windowBytes/2 }

// spillIfLarge moves the points in memory to a temporary file, once they fill it.
func (w *window) spillIfLarge() error {
	if w.bytes < windowBytes {
		return nil
	}
	slices.SortFunc(w.held, compareHeld)
	if err := w.runs.add(w.held); err != nil {
		return err
	}
	clear(w.held)
	w.held, w.bytes = w.held[:0], 0
	return nil
}

const (
	serviceBit = 1 << iota
	base2Bit
	sdkBit
	replicatedBit
)

func bitIf(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// add takes a copy of a point. Its Project holds the name of its request.
func (w *window) add(p *traffic.Point, from origin) {
	if w.points == 0 {
		w.opened, w.attributes = time.Now(), map[uint64]map[string]string{}
	}
	producer := p.Producer
	if _, known := w.attributes[producer.ID]; !known {
		w.attributes[producer.ID] = producer.Attributes
		w.pinned += bytesPerAttribute * len(producer.Attributes)
	}
	flags := bitIf(p.Service, serviceBit) | bitIf(p.Base2, base2Bit) | bitIf(producer.SDK, sdkBit) | bitIf(producer.Replicated, replicatedBit)
	e := w.record[:0].Text(from.file).Int(int64(from.Line)).Int(int64(from.Column)).Byte(byte(from.kind))
	e = e.Text(p.Project).Byte(flags).Byte(byte(p.Kind)).Hash(producer.ID).Int(int64(producer.Request)).Hash(p.Attributes).Int(p.Start)

	held := heldPoint{order: w.points}
	if points := p.Series.GetPoints(); len(points) > 0 {
		held.end = points[0].GetInterval().GetEndTime().GetSeconds()
	}
	if encoded, ok := w.encode(p.Series); ok {
		held.head, e = xxh3.Hash(encoded.Head), e.Uint(0).Bytes(encoded.Head).Bytes(encoded.Body)
	} else {
		w.messages = append(w.messages, proto.CloneOf(p.Series))
		held.head, e = uint64(len(w.messages)), e.Uint(uint64(len(w.messages)))
		w.pinned += bytesPerMessage + messageFactor*proto.Size(p.Series)
	}
	w.record, held.record = e, slices.Clone(e)
	w.held, w.points, w.bytes = append(w.held, held), w.points+1, w.bytes+bytesPerPoint+len(e)
}

// encode reports false if the wire format cannot hold the series.
func (w *window) encode(ts *monitoringpb.TimeSeries) (series.Encoded, bool) {
	w.identity.Load("", ts)
	if ts.GetMetric() == nil || len(ts.Points) == 0 || !w.identity.SurelyUTF8() && !hasValidLabels(ts) {
		return series.Encoded{}, false
	}
	wire, span, err := series.Encode(w.scratch[:0], &w.identity, ts, 0)
	if err != nil {
		return series.Encoded{}, false
	}
	w.scratch = wire
	return span.In(wire), true
}

func hasValidLabels(ts *monitoringpb.TimeSeries) bool {
	valid := utf8.ValidString(ts.Metric.GetType()) && utf8.ValidString(ts.Resource.GetType())
	for _, labels := range [...]map[string]string{ts.Metric.GetLabels(), ts.Resource.GetLabels()} {
		for key, value := range labels {
			valid = valid && utf8.ValidString(key) && utf8.ValidString(value)
		}
	}
	return valid
}

// drain empties the window, and yields its content. The slices come oldest first, so that each
// series' points do. Each slice is in the order of the input.
func (w *window) drain() iter.Seq2[*slice, error] {
	full := *w
	*w = window{}
	return func(yield func(*slice, error) bool) {
		defer full.runs.close()
		slices.SortFunc(full.held, compareHeld)
		var next []heldPoint
		size := 0
		for p, err := range full.runs.merge(full.held) {
			if err != nil {
				yield(nil, err)
				return
			}
			// A series' points of one time are never parted, because the last of those has to win.
			if n := len(next); (n >= slicePoints || size >= sliceBytes) && (p.end != next[n-1].end || p.head != next[n-1].head) {
				if !yield(full.decode(next), nil) {
					return
				}
				next, size = next[:0], 0
			}
			next, size = append(next, p), size+len(p.record)
		}
		if len(next) > 0 {
			last := full.decode(next)
			last.Final = full.isLast
			yield(last, nil)
		}
	}
}

func (w *window) decode(points []heldPoint) *slice {
	slices.SortFunc(points, func(a, b heldPoint) int { return cmp.Compare(a.order, b.order) })
	s := &slice{Batch: traffic.Batch{Points: make([]traffic.Point, len(points))}, origins: make([]origin, len(points))}
	heads, texts := map[string]*monitoringpb.TimeSeries{}, map[string]string{}
	text := func(d *state.Decoder) string {
		b := d.Bytes()
		if _, known := texts[string(b)]; !known {
			texts[string(b)] = string(b)
		}
		return texts[string(b)]
	}
	producer := &traffic.Producer{Request: -1}
	for i, held := range points {
		d, p := state.NewDecoder(held.record), &s.Points[i]
		s.origins[i] = origin{text(&d), payload.Position{Line: int(d.Int()), Column: int(d.Int())}, originKind(d.Byte())}
		p.Project, p.Position.Series = text(&d), i
		flags := d.Byte()
		p.Service, p.Base2, p.Kind = flags&serviceBit != 0, flags&base2Bit != 0, traffic.Kind(d.Byte())
		if id, request := d.Hash(), int(d.Int()); id != producer.ID || request != producer.Request {
			producer = &traffic.Producer{ID: id, Attributes: w.attributes[id], Request: request, SDK: flags&sdkBit != 0, Replicated: flags&replicatedBit != 0}
		}
		p.Producer, p.Attributes, p.Start = producer, d.Hash(), d.Int()
		if message := d.Uint(); message > 0 {
			p.Series = w.messages[message-1]
			continue
		}
		head := d.Bytes()
		if heads[string(head)] == nil {
			heads[string(head)] = mustDecode(head)
		}
		p.Series = mustDecode(d.Bytes())
		p.Series.Metric, p.Series.Resource = heads[string(head)].Metric, heads[string(head)].Resource
	}
	return s
}

// mustDecode decodes what the window itself has encoded.
func mustDecode(encoded []byte) *monitoringpb.TimeSeries {
	ts := &monitoringpb.TimeSeries{}
	if err := proto.Unmarshal(encoded, ts); err != nil {
		panic("send: a held series does not decode: " + err.Error())
	}
	return ts
}
