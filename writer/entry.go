package writer

import (
	"slices"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
	"github.com/tsgate/tsgate/writer/internal/spool"
)

// A record is read back whole, outside the bound on memory, so it is kept small.
const (
	recordPoints = 200
	recordBytes  = 1 << 20
)

// entriesOf cuts points into records. It sets each point's ordinal and size on disk.
func entriesOf(points []*point) (records [][]spool.Entry) {
	entries := make([]spool.Entry, len(points))
	first, bytes := 0, 0
	for i, p := range points {
		p.Storage.Ordinal = int32(i - first)
		entries[i] = entryOf(p)
		p.Storage.Disk = int32(entries[i].Size())
		if bytes += int(p.Storage.Disk); i+1-first == recordPoints || bytes >= recordBytes || i+1 == len(points) {
			records, first, bytes = append(records, entries[first:i+1]), i+1, 0
		}
	}
	return records
}

func entryOf(p *point) spool.Entry {
	s := &p.Checked
	return spool.Entry{
		Ordinal: int(p.Storage.Ordinal), Series: p.Position.Series, Point: p.Position.Point, Head: p.Encoded.Head, Body: p.Encoded.Body,
		KeyHi: s.Key.Hi, KeyLo: s.Key.Lo, Metric: s.Metric, Labels: s.Labels, Digest: s.Digest,
		Start: s.Start, End: s.End, Kind: int32(s.Kind), ValueType: int32(s.ValueType), Anonymous: s.Anonymous,
		Followed: p.Followed, ConflictsWithFirst: p.ConflictsWithFirst, Unsure: p.MaybeStored,
	}
}

func pointsOf(entries []spool.Entry, rec record) []*point {
	points := make([]*point, len(entries))
	var family *check.Family
	for i := range entries {
		e := &entries[i]
		if family == nil || family.Metric != e.Metric || !slices.Equal(family.Labels, e.Labels) {
			family = &check.Family{Metric: e.Metric, Labels: e.Labels, Domain: rule.DomainOf(e.Metric)}
		}
		// The entries share one buffer, which a point that waits for long must not keep in memory.
		own := slices.Concat(e.Head, e.Body)
		points[i] = &point{
			Checked: check.Sample{
				Key: series.Key{Hi: e.KeyHi, Lo: e.KeyLo}, Family: family, Digest: e.Digest, Anonymous: e.Anonymous,
				Start: e.Start, End: e.End, Kind: metric.MetricDescriptor_MetricKind(e.Kind), ValueType: metric.MetricDescriptor_ValueType(e.ValueType),
			},
			Encoded:  series.Encoded{Head: own[:len(e.Head):len(e.Head)], Body: own[len(e.Head):]},
			Position: prepare.Position{Series: e.Series, Point: e.Point},
			Write:    &rec.write.Write,
			Flags:    scheduler.Flags{Followed: e.Followed, ConflictsWithFirst: e.ConflictsWithFirst, MaybeStored: e.Unsure},
			Storage: scheduler.Storage{
				Record: rec.id, Ordinal: int32(e.Ordinal), Disk: int32(e.Size()),
				// A point that was read back has its own copy of its metric's type and label keys.
				Memory: int32(2*len(e.Head) + len(e.Body) + pointOverhead),
			},
		}
	}
	return points
}
