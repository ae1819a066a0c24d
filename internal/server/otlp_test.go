package server_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collogspb "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tsgate/tsgate/internal/server"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
	exportJSON   = `{"resourceMetrics":[{"schemaUrl":"s","newField":1}]}`
)

var (
	export         = &colmetricspb.ExportMetricsServiceRequest{ResourceMetrics: []*metricspb.ResourceMetrics{{SchemaUrl: "s"}}}
	partialSuccess = &colmetricspb.ExportMetricsServiceResponse{PartialSuccess: &colmetricspb.ExportMetricsPartialSuccess{RejectedDataPoints: 2, ErrorMessage: "why"}}
)

func binary(t *testing.T, m proto.Message) string {
	b, err := proto.Marshal(m)
	require.NoError(t, err)
	return string(b)
}

// status reads the body of an OTLP error, which must be in the given type.
func (a answer) status(t *testing.T, contentType string) *status.Status {
	t.Helper()
	require.Equal(t, contentType, a.header.Get("Content-Type"))
	st, unmarshal := &spb.Status{}, protojson.Unmarshal
	if contentType == protobufType {
		unmarshal = proto.Unmarshal
	}
	require.NoError(t, unmarshal([]byte(a.body), st))
	return status.FromProto(st)
}

func TestEveryOTLPTransportReachesExport(t *testing.T) {
	r := start(t, server.Config{})
	for _, conn := range []*grpc.ClientConn{r.grpc(), r.dial(r.listeners.HTTP.Addr().String())} {
		resp, err := colmetricspb.NewMetricsServiceClient(conn).Export(t.Context(), export, grpc.UseCompressor("gzip"))
		require.NoError(t, err)
		assert.True(t, proto.Equal(partialSuccess, resp))
	}

	a := r.post("/v1/metrics", gzipped(t, binary(t, export)), "Content-Type", protobufType, "Content-Encoding", "gzip")
	assert.Equal(t, http.StatusOK, a.code)
	assert.Equal(t, protobufType, a.header.Get("Content-Type"))
	assert.Equal(t, binary(t, partialSuccess), a.body)

	a = r.post("/v1/metrics", exportJSON, "Content-Type", jsonType+"; charset=utf-8")
	assert.Equal(t, "application/json", a.header.Get("Content-Type"))
	assert.JSONEq(t, `{"partialSuccess":{"rejectedDataPoints":"2","errorMessage":"why"}}`, a.body)

	requests, _ := r.take()
	require.Len(t, requests, 4)
	for _, req := range requests {
		assert.True(t, proto.Equal(export, req))
	}
}

func TestOTLPRequestsThatAreRefused(t *testing.T) {
	r := start(t, server.Config{})
	for _, test := range []struct {
		path, contentType, encoding, body string
		code                              int
		refusal, message                  string
	}{
		{"/v1/metrics", jsonType, "", exportJSON[:20], 400, "payload-syntax", "not an OTLP metrics export"},
		{"/v1/metrics", protobufType, "", exportJSON, 400, "payload-syntax", "not an OTLP metrics export"},
		{"/v1/metrics", protobufType, "", "\x0a\x03\x1a\x01\xff", 400, "invalid-utf8", "invalid UTF-8"},
		{"/v1/metrics", jsonType, "lz4", exportJSON, 400, "payload-syntax", "only gzip"},
		{"/v1/metrics", jsonType, "", strings.Repeat(" ", maxBytes+1), 413, "request-size", "4000 bytes"},
		{"/v1/metrics", protobufType, "gzip", gzipped(t, strings.Repeat(" ", maxBytes+1)), 413, "request-size", "4000 bytes"},
		{"/v1/metrics", "text/plain", "", exportJSON, 415, "payload-syntax", "Content-Type"},
		{"/v1/traces", protobufType, "", "", 404, "traces", "takes only metrics"},
	} {
		a := r.post(test.path, test.body, "Content-Type", test.contentType, "Content-Encoding", test.encoding)
		assert.Equal(t, test.code, a.code, test.message)
		assert.Contains(t, a.status(t, strings.Replace(test.contentType, "text/plain", jsonType, 1)).Message(), test.message)
		requests, refusals := r.take()
		assert.Empty(t, requests)
		assert.Equal(t, []string{test.refusal}, refusals)
	}

	_, err := collogspb.NewLogsServiceClient(r.grpc()).Export(t.Context(), &collogspb.ExportLogsServiceRequest{})
	assert.Equal(t, codes.Unimplemented, status.Code(err))
	assert.ErrorContains(t, err, "Send logs to another endpoint")
	_, refusals := r.take()
	assert.Equal(t, []string{"logs"}, refusals)
}

func TestBackPressureOverHTTP(t *testing.T) {
	full, err := status.New(codes.Unavailable, "full").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(1500 * time.Millisecond)})
	require.NoError(t, err)
	r := start(t, server.Config{Export: func(context.Context, *colmetricspb.ExportMetricsServiceRequest) (*colmetricspb.ExportMetricsServiceResponse, error) {
		return nil, full.Err()
	}})
	for contentType, body := range map[string]string{jsonType: exportJSON, protobufType: binary(t, export)} {
		a := r.post("/v1/metrics", body, "Content-Type", contentType)
		assert.Equal(t, http.StatusServiceUnavailable, a.code)
		assert.Equal(t, "2", a.header.Get("Retry-After"))
		assert.True(t, proto.Equal(full.Proto(), a.status(t, contentType).Proto()))
	}
}

func TestOTLPOverCleartextHTTP2(t *testing.T) {
	r := start(t, server.Config{})
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	r.client.Transport = &http.Transport{Protocols: &protocols}
	a := r.post("/v1/metrics", string(snappy.Encode(nil, []byte(binary(t, export)))), "Content-Type", protobufType, "Content-Encoding", "snappy")
	assert.Equal(t, []any{http.StatusOK, binary(t, partialSuccess)}, []any{a.code, a.body})

	resp, err := r.client.Post("http://"+r.listeners.GRPC.Addr().String()+"/v1/metrics", jsonType, strings.NewReader(exportJSON))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, http.StatusUnsupportedMediaType, resp.StatusCode, "the other port serves only gRPC")
}

// A snappyFrames compresses gRPC's messages as a Collector does, under any name.
type snappyFrames string

func (name snappyFrames) Name() string { return string(name) }
func (snappyFrames) Compress(w io.Writer) (io.WriteCloser, error) {
	return snappy.NewBufferedWriter(w), nil
}
func (snappyFrames) Decompress(r io.Reader) (io.Reader, error) { return snappy.NewReader(r), nil }

func init() {
	encoding.RegisterCompressor(snappyFrames("snappy"))
	encoding.RegisterCompressor(snappyFrames("lz4"))
}

func TestGRPCEncodings(t *testing.T) {
	r := start(t, server.Config{})
	client := colmetricspb.NewMetricsServiceClient(r.grpc())
	_, err := client.Export(t.Context(), export, grpc.UseCompressor("snappy"))
	require.NoError(t, err)
	_, err = client.Export(t.Context(), export, grpc.UseCompressor("lz4"))
	assert.Equal(t, codes.Unimplemented, status.Code(err))
	assert.ErrorContains(t, err, `encoding is "lz4"`)
	requests, refusals := r.take()
	assert.Len(t, requests, 1)
	assert.Equal(t, []string{"payload-syntax"}, refusals)
}
