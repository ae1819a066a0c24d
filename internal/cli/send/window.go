package send

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/series"
)

// An address is a project and a method.
type address struct {
	name    string
	service bool
}

// A slice is part of a window, for one address, as one long request.
type slice struct {
	request *monitoringpb.CreateTimeSeriesRequest
	service bool
	// origins has one entry for each series of the request.
	origins []origin
}

// A window holds the points that are sorted together. It keeps them in wire format,
// with each metric and resource once, because messages take several times the memory.
type window struct {
	groups        []*group
	byAddress     map[address]*group
	points, bytes int
	opened        time.Time

	identity series.Identity
	scratch  []byte
}

// A group is a window's content for one address.
type group struct {
	address
	series []heldSeries
	points []heldPoint
	// heads holds each distinct metric and resource, and headIndex finds it there.
	heads     []string
	headIndex map[string]int32
}

// A heldSeries is one series of the input. Many may have the same head.
type heldSeries struct {
	origin origin
	// message is set for a series that the wire format cannot hold, such as one with
	// invalid UTF-8. Such a series has one heldPoint, with no body.
	message *monitoringpb.TimeSeries
}

type heldPoint struct {
	body []byte // all of a series but its head, with this point alone
	end  int64  // in Unix seconds
	// order is the point's index in the input, and series that of its heldSeries.
	order, series, head int32
}

// What a window's own bookkeeping costs, and what messages cost for each byte of wire format.
const (
	bytesPerHead    = 64
	bytesPerMessage = 1500
	messageFactor   = 10
)

func (w *window) isFull() bool { return w.points >= windowPoints || w.bytes >= windowBytes }

// add takes a copy of ts.
func (w *window) add(to address, ts *monitoringpb.TimeSeries, from origin) {
	g := w.group(to)
	index, first := int32(len(g.series)), len(g.points)
	g.series = append(g.series, heldSeries{origin: from})
	w.points += max(1, len(ts.Points))
	if w.encode(g, ts, index) {
		return
	}
	g.series[index].message = proto.CloneOf(ts)
	g.points = append(g.points[:first], heldPoint{order: int32(first), series: index, head: -1 - index, end: endOf(ts, 0)})
	w.bytes += bytesPerMessage + messageFactor*proto.Size(ts)
}

// encode adds the points of ts to g, and reports whether the wire format can hold them all.
func (w *window) encode(g *group, ts *monitoringpb.TimeSeries, index int32) bool {
	w.identity.Load("", ts)
	if ts.Metric == nil || len(ts.Points) == 0 || !w.identity.SurelyUTF8() && !hasValidLabels(ts) {
		return false
	}
	var head int32
	id := &w.identity
	for i := range ts.Points {
		wire, span, err := series.Encode(w.scratch[:0], id, ts, i)
		if err != nil {
			return false
		}
		w.scratch = wire
		encoded := span.In(wire)
		if i == 0 {
			head, id = w.intern(g, encoded.Head), nil
		}
		g.points = append(g.points, heldPoint{bytes.Clone(encoded.Body), endOf(ts, i), int32(len(g.points)), index, head})
		w.bytes += len(encoded.Body)
	}
	return true
}

func (w *window) intern(g *group, head []byte) int32 {
	index, found := g.headIndex[string(head)]
	if !found {
		index = int32(len(g.heads))
		g.heads = append(g.heads, string(head))
		g.headIndex[g.heads[index]] = index
		w.bytes += bytesPerHead + len(head)
	}
	return index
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

func endOf(ts *monitoringpb.TimeSeries, point int) int64 {
	if point >= len(ts.Points) {
		return 0
	}
	return ts.Points[point].GetInterval().GetEndTime().GetSeconds()
}

func (w *window) group(to address) *group {
	if w.byAddress == nil {
		w.byAddress, w.opened = map[address]*group{}, time.Now()
	}
	g := w.byAddress[to]
	if g == nil {
		g = &group{address: to, headIndex: map[string]int32{}}
		w.byAddress[to], w.groups = g, append(w.groups, g)
		w.bytes += bytesPerMessage
	}
	return g
}

// drain empties the window, and yields its content. The slices of an address come
// oldest first, so that each series' points do. Each slice is in the order of the input.
func (w *window) drain() iter.Seq[*slice] {
	groups := w.groups
	*w = window{}
	return func(yield func(*slice) bool) {
		for _, g := range groups {
			g.headIndex = nil
			slices.SortFunc(g.points, func(a, b heldPoint) int {
				return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(a.head, b.head))
			})
			for rest := g.points; len(rest) > 0; {
				n := g.sliceLength(rest)
				next := g.decode(rest[:n])
				clear(rest[:n])
				if rest = rest[n:]; !yield(next) {
					return
				}
			}
		}
	}
}

// sliceLength returns how many of the sorted points make the next slice. It never parts
// a series' points of one time, because the last of those has to win.
func (g *group) sliceLength(points []heldPoint) int {
	size := 0
	for n, p := range points {
		if (n >= slicePoints || size >= sliceBytes) && (p.end != points[n-1].end || p.head != points[n-1].head) {
			return n
		}
		if size += len(p.body); p.head >= 0 {
			size += len(g.heads[p.head])
		}
	}
	return len(points)
}

func (g *group) decode(points []heldPoint) *slice {
	slices.SortFunc(points, func(a, b heldPoint) int { return cmp.Compare(a.order, b.order) })
	s := &slice{request: &monitoringpb.CreateTimeSeriesRequest{Name: g.name}, service: g.service}
	heads := map[int32]*monitoringpb.TimeSeries{}
	var last *monitoringpb.TimeSeries
	for i, p := range points {
		ts := g.series[p.series].message
		if ts == nil {
			if heads[p.head] == nil {
				heads[p.head] = mustDecode([]byte(g.heads[p.head]))
			}
			ts = mustDecode(p.body)
			ts.Metric, ts.Resource = heads[p.head].Metric, heads[p.head].Resource
		}
		if i > 0 && p.series == points[i-1].series {
			last.Points = append(last.Points, ts.Points...)
			continue
		}
		last = ts
		s.request.TimeSeries, s.origins = append(s.request.TimeSeries, ts), append(s.origins, g.series[p.series].origin)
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
