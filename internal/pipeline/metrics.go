package pipeline

import (
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// A metricRow is a row of the table Metrics: what the metric's descriptor is believed to say. The
// first points give that belief. The service's replies and descriptors correct it.
type metricRow struct {
	descriptor.Shape
	unit string
	// scaled is set once a point has been converted to the unit.
	scaled bool
	// confirmed is set once the service has given the descriptor.
	confirmed bool
	// heard is when a point last came, to the hour, and grew when one last added a label key. asked
	// is when the service was last asked for the descriptor, or 0. All are in minutes.
	heard, grew, asked int64

	// The rest is not stored.
	name descriptor.Name
	key  series.Key
	// typedIn is the batch whose point gave the value type.
	typedIn int64
	// fits is the last family whose label keys were all in Labels.
	fits *check.Family
	// warned is set once the log has been told of a unit that cannot be converted.
	warned bool
}

const (
	// minMetricBytes holds about 5,000 metrics. A pipeline with room for more streams holds more.
	minMetricBytes = 1 << 20
	// maxMetricName is above the length of any project or type that the service takes.
	maxMetricName = 1024
	// A full table makes room by forgetting metrics that have been silent for idleMinutes.
	idleMinutes = 2 * 60
	// evictionSteps bounds the rows that one new metric looks at.
	evictionSteps = 32
	// cachedRowBytes is about what a decoded row takes.
	cachedRowBytes = 512
)

// metricTable reads and writes the table Metrics. It needs the pipeline's lock.
type metricTable struct {
	rows     *state.Table
	checker  *check.Checker
	maxBytes int
	sweep    state.Cursor
	// now is in minutes, and batch numbers the batches.
	now, batch int64

	// decoded is a cache of rows, and last is the one that was last asked for.
	decoded map[descriptor.Name]*metricRow
	last    *metricRow
	// doubted are the metrics to ask the service about next.
	doubted []descriptor.Name
}

func (t *metricTable) begin(now time.Time) { t.now, t.batch = now.Unix()/60, t.batch+1 }

// row returns a metric's row, which it adds if there is none. It returns nil if the table is full
// of live metrics. That metric's points then go as they are.
func (t *metricTable) row(project, metricType string) *metricRow {
	if t.last == nil || t.last.name.Type != metricType || t.last.name.Project != project {
		row := t.decoded[descriptor.Name{Project: project, Type: metricType}]
		if row == nil {
			if row = t.load(project, metricType); row == nil {
				return nil
			}
		}
		t.last = row
	}
	if t.now/60 != t.last.heard/60 {
		t.save(t.last)
	}
	return t.last
}

func (t *metricTable) load(project, metricType string) *metricRow {
	if len(project) > maxMetricName || len(metricType) > maxMetricName {
		return nil
	}
	row := &metricRow{key: state.KeyOf(project + "\x00" + metricType)}
	if stored := t.rows.Get(row.key); stored != nil {
		row.decode(stored)
	} else if !t.makeRoom() {
		return nil
	} else if listed := t.checker.Listed(metricType); listed != nil {
		row.Shape, row.unit = listed.Shape, listed.Unit()
	}
	if t.decoded == nil || len(t.decoded) >= t.maxBytes/cachedRowBytes {
		t.decoded = map[descriptor.Name]*metricRow{}
	}
	// The strings may be parts of a request.
	row.name = descriptor.Name{Project: strings.Clone(project), Type: strings.Clone(metricType)}
	t.decoded[row.name] = row
	return row
}

func (t *metricTable) makeRoom() bool {
	for step := 0; step < evictionSteps && t.rows.Bytes() >= t.maxBytes; step++ {
		key, stored := t.rows.Next(&t.sweep)
		if d := state.NewDecoder(stored); stored == nil {
			t.sweep = state.Cursor{}
		} else if t.now-d.Int() > idleMinutes {
			t.rows.Delete(key)
		}
	}
	return t.rows.Bytes() < t.maxBytes
}

const (
	scaledBit = 1 << iota
	confirmedBit
)

func (t *metricTable) save(row *metricRow) {
	row.heard = t.now
	var flags byte
	if row.scaled {
		flags |= scaledBit
	}
	if row.confirmed {
		flags |= confirmedBit
	}
	e := state.Encoder(nil).Int(row.heard).Int(row.grew).Int(row.asked).Byte(flags)
	e = e.Int(int64(row.Kind)).Int(int64(row.ValueType)).Text(row.unit).Uint(uint64(len(row.Labels)))
	for _, key := range row.Labels {
		e = e.Text(key)
	}
	t.rows.Put(row.key, e)
}

func (row *metricRow) decode(stored []byte) {
	d := state.NewDecoder(stored)
	row.heard, row.grew, row.asked = d.Int(), d.Int(), d.Int()
	flags := d.Byte()
	row.scaled, row.confirmed = flags&scaledBit != 0, flags&confirmedBit != 0
	row.Kind, row.ValueType = metric.MetricDescriptor_MetricKind(d.Int()), metric.MetricDescriptor_ValueType(d.Int())
	row.unit = d.Text()
	for range d.Len() {
		row.Labels = append(row.Labels, d.Text())
	}
}
