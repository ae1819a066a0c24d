package writer

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/writer/internal/spool"
)

const (
	// A record is read back whole, outside the buffer's bound, so it is kept small.
	recordPoints = 200
	recordBytes  = 1 << 20
	// commitPoints bounds one transaction, which is built in memory.
	commitPoints = 50_000
)

var errSpool = errors.New("writer: the spool failed")

// spooler puts points on disk, and feeds them to the scheduler as memory allows.
//
// A project's points reach the scheduler in the order of their records: once one has
// spilled, those after it wait on disk too, so that nothing can overtake it.
type spooler struct {
	*engine
	spool *spool.Spool
	disk  *buffer

	mu sync.Mutex
	// backlogs holds each project's records that have not been read. A project is here
	// while its feeder runs, so one that is stuck holds up no other.
	backlogs map[string]*fifo[record]
	feeders  sync.WaitGroup
}

type record struct {
	spool.Header
	ticket *ticket
}

func (e *engine) openSpool(by *caller) error {
	store, contents, err := spool.Open(e.cfg.SpoolDir)
	if err != nil {
		return err
	}
	s := &spooler{engine: e, spool: store, disk: newBuffer(math.MaxInt, e.cfg.MaxSpoolBytes), backlogs: map[string]*fifo[record]{}}
	e.spooler = s
	for _, h := range contents.Records {
		t := &ticket{destination: destination{h.Project, h.Service}, name: "projects/" + h.Project, caller: by, began: time.Now(), inherited: true, done: make(chan struct{})}
		e.ledger.open(t, h.Points, nil)
		s.disk.adjust(h.Project, h.Points, h.Bytes)
		s.queue(record{h, t}, nil)
	}
	return nil
}

// store appends points to the spool as its size allows, and returns those that it could not.
func (s *spooler) store(door admission, t *ticket, points []*point) ([]*point, error) {
	for len(points) > 0 {
		records, sizes := entriesOf(points[:min(len(points), commitPoints)])
		n, err := s.disk.take(door, t.project, len(sizes), func(i int) int { return sizes[i] })
		if err != nil {
			return points, err
		}
		if n < len(sizes) {
			records, sizes = entriesOf(points[:n])
		}
		headers, err := s.spool.Append(t.project, t.service, records)
		if err != nil {
			for _, size := range sizes {
				s.disk.adjust(t.project, -1, -size)
			}
			return points, fmt.Errorf("%w: %w", errSpool, err)
		}
		for i, h := range headers {
			for ordinal, p := range points[:h.Points] {
				p.record, p.ordinal, p.disk = h.ID, int32(ordinal), int32(records[i][ordinal].Size())
			}
			s.queue(record{h, t}, points[:h.Points])
			points = points[h.Points:]
		}
	}
	return nil, nil
}

// entriesOf cuts points into records, and returns each point's size on disk.
func entriesOf(points []*point) (records [][]spool.Entry, sizes []int) {
	var entries []spool.Entry
	bytes := 0
	for i, p := range points {
		if entries == nil {
			entries = make([]spool.Entry, 0, min(recordPoints, len(points)-i))
		}
		e := p.entry(len(entries))
		entries, sizes, bytes = append(entries, e), append(sizes, e.Size()), bytes+e.Size()
		if len(entries) == cap(entries) || bytes >= recordBytes {
			records, entries, bytes = append(records, entries), nil, 0
		}
	}
	return records, sizes
}

// queue puts a record in line. If its points are at hand, nothing is ahead of them and
// they all fit in memory, they need not be read back.
func (s *spooler) queue(rec record, points []*point) {
	s.mu.Lock()
	defer s.mu.Unlock()
	backlog := s.backlogs[rec.Project]
	if backlog == nil && points != nil && s.buffer.takeAll(rec.Project, len(points), func(i int) int { return int(points[i].memory) }) {
		s.handOver(rec.ticket, points)
		return
	}
	if backlog == nil {
		backlog = new(fifo[record])
		s.backlogs[rec.Project] = backlog
		s.feeders.Go(func() {
			for next, ok := s.dequeue(rec.Project); ok; next, ok = s.dequeue(rec.Project) {
				s.feed(next)
			}
		})
	}
	backlog.push(rec)
}

func (s *spooler) dequeue(project string) (record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if backlog := s.backlogs[project]; len(*backlog) > 0 {
		return backlog.pop(), true
	}
	delete(s.backlogs, project)
	return record{}, false
}

// feed hands one record to the scheduler. Once the writer has given up, what is not
// yet in memory simply stays on disk.
func (s *spooler) feed(rec record) {
	t := rec.ticket
	if t.caller.ctx.Err() != nil {
		s.ledger.settle(t, rec.Points, Spooled, nil, nil)
		return
	}
	entries, err := s.spool.Read(rec.ID)
	if err != nil || len(entries) != rec.Points {
		s.spool.Discard(rec.ID)
		s.disk.adjust(rec.Project, -rec.Points, -rec.Bytes)
		why := ownCause(rule.SpoolLost, "a record in the spool is damaged", nil)
		s.ledger.settle(t, rec.Points, Unknown, why, func(int) *point { return &point{at: prepare.Position{Series: -1, Point: -1}} })
		return
	}
	points := make([]*point, len(entries))
	for i := range entries {
		points[i] = pointOf(&entries[i], rec)
	}
	left, _ := s.enqueue(admission{ctx: t.caller.ctx}, t, points)
	s.ledger.recordAll(t, left, Spooled, nil)
}

// settle removes ended points from the spool, but for those that are to stay.
func (s *spooler) settle(t *ticket, endings []ending) {
	var freed load
	for _, e := range endings {
		if e.state != Spooled {
			s.spool.Settle(e.record, int(e.ordinal))
			freed = freed.plus(1, int(e.disk))
		} else if e.unsure {
			s.spool.MarkUnsure(e.record, int(e.ordinal))
		}
	}
	s.disk.adjust(t.project, -freed.points, -freed.bytes)
}

func (s *spooler) close() error {
	s.feeders.Wait()
	if err := s.spool.Close(); err != nil {
		return fmt.Errorf("%w: %w", errSpool, err)
	}
	return nil
}

func (p *point) entry(ordinal int) spool.Entry {
	s := &p.sample
	return spool.Entry{
		Ordinal: ordinal, Series: p.at.Series, Point: p.at.Point, Head: p.encoded.Head, Body: p.encoded.Body,
		KeyHi: s.Key.Hi, KeyLo: s.Key.Lo, Metric: s.Metric, Labels: s.Labels, Resource: s.Resource, Digest: s.Digest,
		Start: s.Start, End: s.End, Kind: int32(s.Kind), ValueType: int32(s.ValueType), Anonymous: s.Anonymous,
		Followed: p.followed, ConflictsWithFirst: p.dissents,
	}
}

func pointOf(e *spool.Entry, rec record) *point {
	return &point{
		sample: check.Sample{
			Key: series.Key{Hi: e.KeyHi, Lo: e.KeyLo}, Metric: e.Metric, Labels: e.Labels, Resource: e.Resource, Digest: e.Digest,
			Start: e.Start, End: e.End, Kind: metric.MetricDescriptor_MetricKind(e.Kind), ValueType: metric.MetricDescriptor_ValueType(e.ValueType),
			Domain: rule.DomainOf(e.Metric), Anonymous: e.Anonymous,
		},
		encoded: series.Encoded{Head: e.Head, Body: e.Body},
		at:      prepare.Position{Series: e.Series, Point: e.Point},
		ticket:  rec.ticket, record: rec.ID, ordinal: int32(e.Ordinal), followed: e.Followed, dissents: e.ConflictsWithFirst, unsure: e.Unsure,
		// What was read back shares nothing, so its metric's type and keys count again.
		memory: int32(2*len(e.Head) + len(e.Body) + pointOverhead), disk: int32(e.Size()),
	}
}
