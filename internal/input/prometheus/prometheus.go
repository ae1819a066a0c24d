// Package prometheus is the relay's input for Prometheus' remote write, 1.0 and 2.0.
package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/input"
	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/internal/server/rest"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

const route = "/api/v1/write"

// pieceCost holds the 2,000 samples of one of Prometheus' requests.
const pieceCost = 6 << 20

type receiver struct {
	input.Host
	assembler *prometheus.Assembler
	pieces    sync.Pool
}

// New returns the input's routes.
func New(host input.Host) server.Input {
	cfg := prometheus.Config{Resource: host.OTLP.Resource, Memory: host.AssemblyBytes}
	if checker := host.OTLP.Checker; checker != nil {
		cfg.Limits = checker.Limits()
	}
	assembler := prometheus.NewAssembler(cfg)
	host.AddAssembler(assembler)
	r := &receiver{Host: host, assembler: assembler}
	r.pieces.New = func() any { return assembler.NewRequest() }
	return server.Input{Routes: map[string]server.Route{
		"POST " + route: {Serve: r.serve, WriteError: writeError},
		// Vector checks the health of the URL that it writes to, and wants exactly 200.
		"GET " + route: {WriteError: writeError, Serve: func(w http.ResponseWriter, _ *http.Request, _ server.Body) error {
			fmt.Fprintln(w, "POST Prometheus remote write here")
			return nil
		}},
	}}
}

// writeError answers in plain text, which senders log.
func writeError(w http.ResponseWriter, _ *http.Request, code int, st *status.Status) {
	rest.SetRetryAfter(w.Header(), st)
	http.Error(w, st.Message(), code)
}

// A call is one request in progress. A large one is pushed in pieces.
type call struct {
	*receiver
	decoder
	// taken counts the entries of the pieces that the pipeline has taken, less those that it refused.
	taken    written
	rejected input.Rejections
}

func (r *receiver) serve(w http.ResponseWriter, req *http.Request, body server.Body) error {
	ctx, c := req.Context(), &call{receiver: r}
	var err error
	if c.version, err = negotiate(req.Header.Get("Content-Type"), &body); err != nil {
		c.taken.setHeaders(w.Header())
		writeError(w, req, http.StatusUnsupportedMediaType, status.Convert(r.Refuse(ctx, err)))
		return nil
	}
	// A request that is refused may have had some of its pieces taken. That is safe to retry,
	// because a sample that was seen before changes nothing.
	err = c.receive(ctx, body)
	c.taken.setHeaders(w.Header())
	if err != nil {
		return r.Refuse(ctx, err)
	}
	if c.forbidden != nil {
		// vmagent would send a request that gets 403 for ever, with the allowed samples in it.
		if refusal := r.Refuse(ctx, c.forbidden); c.read == (written{}) {
			return refusal
		}
		c.rejected.Add(rule.PermissionDenied, c.forbiddenEntries, c.forbidden.Error())
	}
	if message := c.rejected.Message(); message != "" {
		return status.Error(codes.InvalidArgument, message+". The other samples were taken.")
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// negotiate reads the headers. Where one is missing, it has the only value that 1.0 allows.
func negotiate(contentType string, body *server.Body) (*version, error) {
	const protobuf = "application/x-protobuf"
	body.JSON, body.Encoding = false, cmp.Or(strings.ToLower(body.Encoding), "snappy")
	if body.Encoding != "snappy" && body.Encoding != "zstd" {
		return nil, fmt.Errorf("the Content-Encoding must be snappy or zstd, not %.40q", body.Encoding)
	}
	if media, parameters, err := mime.ParseMediaType(cmp.Or(contentType, protobuf)); err == nil && media == protobuf {
		switch parameters["proto"] {
		case "", version1.message:
			return version1, nil
		case version2.message:
			return version2, nil
		}
	}
	return nil, fmt.Errorf("the Content-Type must be %s, with ;proto=%s for version 2.0, not %.100q", protobuf, version2.message, contentType)
}

func (n written) setHeaders(h http.Header) {
	h.Set("X-Prometheus-Remote-Write-Samples-Written", strconv.Itoa(n.samples))
	h.Set("X-Prometheus-Remote-Write-Histograms-Written", strconv.Itoa(n.histograms))
	h.Set("X-Prometheus-Remote-Write-Exemplars-Written", strconv.Itoa(n.exemplars))
}

func (c *call) receive(ctx context.Context, unread server.Body) error {
	body, err := c.Gate.Receive(ctx, unread, intake.Format{})
	if err != nil {
		return err
	}
	defer body.Release()
	size, err := c.measure(body.Bytes)
	if err != nil {
		return err
	}
	c.body, c.limit, c.allow = body.Bytes, min(pieceCost, c.Gate.PieceCost()), c.Allow
	return c.Gate.Decoding(ctx, min(size.cost, c.limit)+size.symbolCost, func() error {
		c.piece, c.symbols = c.pieces.Get().(*prometheus.Request), make([]string, 0, size.symbols)
		defer c.pieces.Put(c.piece)
		defer c.piece.Reset()
		place := c.Place()
		c.piece.SetPlace(place.Project, place.Location)
		var before written
		c.flush = func() error {
			err := c.push(ctx, before)
			before, c.natives = c.read, c.natives[:0]
			c.piece.Reset()
			return err
		}
		return c.decode()
	})
}

var errWaiting = fmt.Errorf("%w: too many samples wait for their types", intake.ErrBusy)

// push takes the piece through the pipeline. before is what had been read when it began.
func (c *call) push(ctx context.Context, before written) error {
	batch := &c.piece.Batch
	if c.read.samples > before.samples && c.assembler.Full() {
		c.assembler.Delayed(batch.Projects, time.Now())
		return errWaiting
	}
	batch.Assemble = func(store *state.Store, now time.Time) { c.assembler.Assemble(store, now, c.piece) }
	if err := c.Push(ctx, batch); err != nil {
		c.assembler.Delayed(batch.Projects, time.Now())
		return err
	}
	c.taken.samples += c.read.samples - before.samples
	c.taken.histograms += c.read.histograms - before.histograms
	c.taken.exemplars += c.read.exemplars - before.exemplars

	// One sample may give two points, which are neighbours.
	last := prometheus.NoPosition
	for i := range batch.Points {
		if p := &batch.Points[i]; p.Outcome == traffic.Refused && p.Position.Series != last {
			last = p.Position.Series
			c.refuse(last, prometheus.Restate(p, p.Finding))
		}
	}
	for _, lost := range batch.Unmapped {
		c.refuse(lost.Finding.Series, *lost.Finding)
	}
	return nil
}

// refuse counts a sample as not taken. What an earlier request brought is not this one's fault.
func (c *call) refuse(position int, why check.Finding) {
	if position == prometheus.NoPosition {
		return
	}
	if _, isNative := slices.BinarySearch(c.natives, position); isNative {
		c.taken.histograms--
	} else {
		c.taken.samples--
	}
	c.rejected.Add(why.Rule, 1, why.Message)
}
