package prometheus

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/wire"
)

// Limits on one request. docs/prometheus.md states them. Senders put 2,000 to 10,000 samples
// in a request.
const (
	// maxEntries counts samples, histograms, exemplars and metadata.
	maxEntries = 1_000_000
	maxSymbols = 1_000_000
	// maxLabels is for one series or exemplar.
	maxLabels = 1000
	// maxLabelBytes counts a series' labels once for each of its entries. Symbols let a
	// small request name much text.
	maxLabelBytes = 256 << 20
	// maxBuckets counts a native histogram's spans, counts and bounds.
	maxBuckets = 100_000
)

// What things take in memory, in bytes, from decoding until they are committed.
const (
	entryCost  = 1500
	labelCost  = 100
	symbolCost = 32
	// nativeCost is for the counts of its point. Each byte of its message may be a count too.
	nativeCost, nativeByteCost = 4000, 8
)

// A version has the numbers of the fields that differ between the two messages.
type version struct {
	// message is the value of the parameter "proto" of Content-Type.
	message string
	// Fields of the request, and of a series.
	series                protowire.Number
	exemplars, histograms protowire.Number
}

var (
	version1 = &version{message: "prometheus.WriteRequest", series: 1, exemplars: 3, histograms: 4}
	version2 = &version{message: "io.prometheus.write.v2.Request", series: 5, exemplars: 4, histograms: 3}
)

// The fields that have one number.
const (
	requestMetadata = 3 // in 1.0
	requestSymbols  = 4 // in 2.0

	seriesLabels   = 1
	seriesSamples  = 2
	seriesMetadata = 5 // in 2.0
	seriesStart    = 6 // in 2.0, until Prometheus 3.7

	exemplarLabels = 1
)

// written counts what a request held, as the headers of 2.0 do.
type written struct{ samples, histograms, exemplars int }

// A decoder reads one request, and gives it out in pieces of bounded cost.
type decoder struct {
	*version
	body    []byte
	symbols []string
	labels  []prometheus.Label

	piece *prometheus.Request
	// natives has the positions of the piece's native histograms, in order.
	natives []int
	// cost is that of the piece. At limit, it goes to flush.
	cost, limit int
	flush       func() error
	read        written

	// allow says whether a project may be used. The entries of the others are only counted.
	allow            func(project string) error
	forbidden        error
	forbiddenEntries int
}

func errProtobuf(err error) error { return fmt.Errorf("the body is not valid protobuf: %w", err) }

func errOver(what string, limit int) error {
	return fmt.Errorf("%w: it has over %d %s", intake.ErrTooLarge, limit, what)
}

// A size is what a first reading of a request finds, with no allocation.
type size struct{ entries, symbols, cost, symbolCost int }

// measure checks the request against the limits that need no symbol.
func (v *version) measure(body []byte) (s size, err error) {
	f := wire.Read(body)
	for f.Next() {
		switch {
		case f.Is(v.series):
			entries, labels, natives, err := v.measureSeries(f.Value())
			if err != nil {
				return s, err
			}
			s.entries, s.cost = s.entries+entries, s.cost+entries*(entryCost+labels*labelCost)+natives+len(f.Value())
		case v == version1 && f.Is(requestMetadata):
			s.entries, s.cost = s.entries+1, s.cost+labelCost+len(f.Value())
		case v == version2 && f.Is(requestSymbols):
			s.symbols, s.symbolCost = s.symbols+1, s.symbolCost+symbolCost+len(f.Value())
		case f.Is(version1.series), f.Is(version2.series):
			return s, fmt.Errorf("the body is not a %s, but a request of the other version; set the parameter proto of Content-Type", v.message)
		}
		switch {
		case s.entries > maxEntries:
			return s, errOver("samples", maxEntries)
		case s.symbols > maxSymbols:
			return s, errOver("symbols", maxSymbols)
		}
	}
	if f.Err != nil {
		return s, errProtobuf(f.Err)
	}
	return s, nil
}

// measureSeries counts at least one entry, since even a series with none takes time.
func (v *version) measureSeries(message []byte) (entries, labels, nativesCost int, err error) {
	f := wire.Read(message)
	for f.Next() {
		switch f.Number {
		case seriesLabels:
			if labels++; v == version2 {
				labels += len(f.Value()) / 2
			}
		case seriesSamples, v.exemplars:
			entries++
		case v.histograms:
			entries, nativesCost = entries+1, nativesCost+nativeCost+nativeByteCost*len(f.Value())
		}
	}
	if f.Err != nil {
		return 0, 0, 0, errProtobuf(f.Err)
	}
	return max(entries, 1), labels, nativesCost, nil
}

// decode reads a request that measure has passed. The metadata go first, wherever they are.
func (d *decoder) decode() error {
	for f := wire.Read(d.body); f.Next(); {
		switch {
		case d.version == version2 && f.Is(requestSymbols):
			d.symbols = append(d.symbols, string(f.Value()))
		case d.version == version1 && f.Is(requestMetadata):
			if err := d.metadata(f.Value()); err != nil {
				return err
			}
		}
	}
	if err := d.checkLabelBytes(); err != nil {
		return err
	}
	for f := wire.Read(d.body); f.Find(d.series); {
		if err := d.timeSeries(f.Value()); err != nil {
			return err
		}
	}
	return d.flush()
}

func (d *decoder) checkLabelBytes() error {
	// In 1.0 each series spells its labels out, so only a long one can name much text.
	const short = 1 << 10
	total := 0
	for f := wire.Read(d.body); f.Find(d.series); {
		if d.version == version1 && len(f.Value()) < short {
			continue
		}
		entries, bytes := 0, 0
		for g := wire.Read(f.Value()); g.Next(); {
			switch {
			case g.Is(seriesSamples), g.Is(d.histograms), g.Is(d.exemplars):
				entries++
			case g.Number == seriesLabels && d.version == version1:
				bytes += len(g.Value())
			case g.Number == seriesLabels:
				err := varints(&g, func(ref uint64) error {
					symbol, err := d.symbol(ref)
					bytes += len(symbol)
					return err
				})
				if err != nil {
					return err
				}
			}
		}
		if total += max(entries, 1) * min(bytes, maxLabelBytes+1); total > maxLabelBytes {
			return errOver("bytes of labels, counted for each sample", maxLabelBytes)
		}
	}
	return nil
}

func (d *decoder) metadata(message []byte) error {
	m := prometheus.Metadata{Type: prometheus.Untyped}
	f := wire.Read(message)
	for f.Next() {
		if f.Number == 1 {
			m.Type = cmp.Or(typeOf(f.Uint()), prometheus.Untyped)
		} else if f.Is(2) {
			m.Family = string(f.Value())
		}
	}
	if f.Err != nil {
		return errProtobuf(f.Err)
	}
	d.piece.Metadata = append(d.piece.Metadata, m)
	_, err := d.spend(labelCost + len(message))
	return err
}

func typeOf(number uint64) prometheus.Type {
	if number > uint64(prometheus.StateSet) {
		return prometheus.NoType
	}
	return prometheus.Type(number)
}

// spend adds to the cost of the piece, and reports whether that ended it.
func (d *decoder) spend(cost int) (flushed bool, err error) {
	if d.cost += cost; d.cost < d.limit {
		return false, nil
	}
	d.cost = 0
	return true, d.flush()
}

func (d *decoder) timeSeries(message []byte) (err error) {
	if d.labels, err = d.appendLabels(d.labels[:0], message, seriesLabels); err != nil {
		return err
	}
	var declared prometheus.Type
	var start int64
	for f := wire.Read(message); d.version == version2 && f.Next(); {
		if f.Number == seriesStart {
			start = int64(f.Uint())
		} else if f.Is(seriesMetadata) {
			for g := wire.Read(f.Value()); g.Next(); {
				if g.Number == 1 {
					declared = typeOf(g.Uint())
				}
			}
		}
	}

	s := series{labels: d.labels, declared: declared, start: start}
	for f := wire.Read(message); f.Next(); {
		if !f.Is(seriesSamples) && !f.Is(d.histograms) && !f.Is(d.exemplars) {
			continue
		}
		cost, err := d.entry(&s, f.Number, f.Value())
		if err != nil {
			return err
		}
		if flushed, err := d.spend(cost + entryCost + len(d.labels)*labelCost); err != nil {
			return err
		} else if flushed {
			s.isMade = false
		}
	}
	return nil
}

// appendLabels reads the labels of a series or an exemplar.
func (d *decoder) appendLabels(labels []prometheus.Label, message []byte, field protowire.Number) (_ []prometheus.Label, err error) {
	text, refs := "", 0
	f := wire.Read(message)
	for err == nil && f.Next() {
		switch {
		case f.Number != field:
		case d.version == version2:
			err = varints(&f, func(ref uint64) (err error) {
				if refs++; refs%2 == 0 {
					labels[len(labels)-1].Value, err = d.symbol(ref)
				} else if labels = append(labels, prometheus.Label{}); len(labels) > maxLabels {
					err = errTooManyLabels
				} else {
					labels[len(labels)-1].Name, err = d.symbol(ref)
				}
				return err
			})
		case len(labels) == maxLabels:
			err = errTooManyLabels
		case f.Is(field):
			if text == "" {
				text = string(message) // one copy, of which every label is a slice
			}
			var l prometheus.Label
			g := wire.Read(f.Value())
			for g.Next() {
				if value := text[f.Content+g.Content : f.Content+g.End]; g.Is(1) {
					l.Name = value
				} else if g.Is(2) {
					l.Value = value
				}
			}
			if labels = append(labels, l); g.Err != nil {
				err = errProtobuf(g.Err)
			}
		}
	}
	switch {
	case f.Err != nil:
		return labels, errProtobuf(f.Err)
	case err == nil && refs%2 != 0:
		return labels, errors.New("a list of label references has an odd length")
	}
	return labels, err
}

var errTooManyLabels = errOver("labels in one series", maxLabels)

func (d *decoder) symbol(ref uint64) (string, error) {
	if ref >= uint64(len(d.symbols)) {
		return "", fmt.Errorf("a label refers to symbol %d, but there are %d symbols", ref, len(d.symbols))
	}
	return d.symbols[ref], nil
}

var errPacked = errProtobuf(errors.New("a packed list is cut short"))

// varints yields the numbers of a repeated field, packed or not.
func varints(f *wire.Reader, yield func(uint64) error) error {
	if f.Type != protowire.BytesType {
		return yield(f.Uint())
	}
	for rest := f.Value(); len(rest) > 0; {
		n, size := binary.Uvarint(rest)
		if size <= 0 {
			return errPacked
		}
		if err := yield(n); err != nil {
			return err
		}
		rest = rest[size:]
	}
	return nil
}

// doubles is varints for floats.
func doubles(f *wire.Reader, yield func(float64) error) error {
	if f.Type != protowire.BytesType {
		return yield(double(f))
	}
	for rest := f.Value(); len(rest) > 0; rest = rest[8:] {
		if len(rest) < 8 {
			return errPacked
		}
		if err := yield(math.Float64frombits(binary.LittleEndian.Uint64(rest))); err != nil {
			return err
		}
	}
	return nil
}

func double(f *wire.Reader) float64 { return math.Float64frombits(f.Uint()) }
