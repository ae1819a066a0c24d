package intake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// A Format is a kind of request. The zero Format is for one that is never JSON.
type Format struct {
	// fromJSON replaces a request in JSON by its protobuf encoding, so that there is one
	// way to measure and divide a request. The JSON stays charged.
	fromJSON func(*Gate, context.Context, *Body) error
}

var (
	// TimeSeries is the format of a CreateTimeSeriesRequest.
	TimeSeries = Format{(*Gate).seriesFromJSON}
	// Export is the format of an OTLP export.
	Export = Format{(*Gate).exportFromJSON}
)

func (g *Gate) exportFromJSON(ctx context.Context, body *Body) error {
	text := body.Bytes
	body.Bytes = nil
	// The encoding is longer than the JSON only if that is mostly short numbers.
	for size := len(text); ; size = min(2*size, g.limits.Body) {
		if err := body.grow(ctx, size); err != nil {
			return err
		}
		switch encoded, err := otlp.Transcode(body.Bytes, text, size); {
		case err == nil:
			body.Bytes = encoded
			return nil
		case !errors.Is(err, otlp.ErrTooLarge):
			return fmt.Errorf("the body is not an OTLP metrics export: %w", err)
		case size == g.limits.Body:
			return errBodyOver(size)
		}
	}
}

// seriesFromJSON decodes a large request in pieces. It rests on a property of protobuf:
// encoded requests, one after another, are the encoding of one request with all of their series.
func (g *Gate) seriesFromJSON(ctx context.Context, body *Body) error {
	text := body.Bytes
	body.Bytes = nil
	transcode := func(piece []byte) error {
		var encoded []byte
		cost := byteCost*len(piece) + 2*messageCost*bytes.Count(piece, []byte("{")) + stringCost*bytes.Count(piece, []byte(","))
		err := g.Decoding(ctx, cost, func() error {
			req := &monitoringpb.CreateTimeSeriesRequest{}
			_, err := rest.Unmarshal(piece, req)
			if err == nil {
				encoded, err = proto.Marshal(req)
			}
			return err
		})
		if err != nil {
			return err
		}
		return body.append(ctx, encoded, g.limits.Body)
	}
	// Real requests cost up to 25 times their size.
	if piece := min(512<<10, g.limits.Decoded/64); len(text) > piece {
		return splitSeries(text, piece, transcode)
	}
	return transcode(text)
}

// append adds to a body whose earlier content stays charged.
func (b *Body) append(ctx context.Context, more []byte, limit int) error {
	size := len(b.Bytes) + len(more)
	if size > limit {
		return errBodyOver(limit)
	}
	if size > cap(b.Bytes) {
		if err := b.grow(ctx, min(max(size, 2*cap(b.Bytes)), limit)); err != nil {
			return err
		}
	}
	b.Bytes = append(b.Bytes, more...)
	return nil
}

// splitSeries divides a request in JSON. It emits requests that each have about limit
// bytes of its series, and last the request itself with no series.
func splitSeries(text []byte, limit int, emit func([]byte) error) error {
	// The decoder checks only the syntax. Whoever gets the pieces judges the rest.
	d := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	token, err := d.ReadToken()
	for isObject := token.Kind() == '{'; isObject && err == nil && d.PeekKind() != '}'; err = d.SkipValue() {
		if token, err = d.ReadToken(); err != nil {
			break
		}
		if name := token.String(); (name == "timeSeries" || name == "time_series") && d.PeekKind() == '[' {
			return splitArray(d, text, limit, emit)
		}
	}
	if err != nil {
		return errJSON(err)
	}
	return emit(text)
}

// splitArray is splitSeries from where d stands before the array of series.
func splitArray(d *jsontext.Decoder, text []byte, limit int, emit func([]byte) error) error {
	_, _ = d.ReadToken() // the bracket
	head := text[:d.InputOffset()]
	for from := 0; d.PeekKind() != ']'; {
		series, err := d.ReadValue()
		if err != nil {
			return errJSON(err)
		}
		to := int(d.InputOffset())
		if from == 0 {
			from = to - len(series)
		}
		if to-from >= limit || d.PeekKind() == ']' {
			if err := emit(slices.Concat([]byte(`{"timeSeries":[`), text[from:to], []byte("]}"))); err != nil {
				return err
			}
			from = 0
		}
	}
	return emit(slices.Concat(head, text[d.InputOffset():]))
}

func errJSON(err error) error { return fmt.Errorf("the body is not valid JSON: %w", err) }
