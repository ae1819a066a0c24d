package server

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/server/inflate"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// Unary gRPC is served by net/http, as doc/PROTOCOL-HTTP2.md in gRPC's repository has it.
// grpc-go's server does not fit, for two reasons. It reads and inflates a whole message
// before a handler learns its size, so nothing could bound the memory of many calls
// together. And it cannot share a port with other HTTP/2.

const grpcType = "application/grpc"

// A message follows a prefix: a flag for compression, and its size in four bytes.
const prefixBytes = 5

func isGRPC(r *http.Request) bool {
	media, _, _ := strings.Cut(mediaType(r), "+")
	return r.ProtoMajor == 2 && r.Method == http.MethodPost && media == grpcType
}

func (s *Server) serveGRPC(w http.ResponseWriter, r *http.Request) {
	if !isGRPC(r) {
		http.Error(w, "This port serves only gRPC.", http.StatusUnsupportedMediaType)
		return
	}
	ctx := r.Context()
	if timeout, ok := parseTimeout(r.Header.Get("Grpc-Timeout")); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	reply, err := s.call(ctx, r.URL.Path, httpBody(w, r), r.Header.Get("Grpc-Encoding"))
	writeGRPC(w, reply, err)
}

// call runs a method on the message that starts body.
func (s *Server) call(ctx context.Context, name string, body Body, encoding string) (proto.Message, error) {
	method, isInput := s.inputMethods[name]
	if !isInput {
		method = s.methods[name]
	}
	if signal := otherSignals[name]; signal != "" {
		return nil, s.refuseSignal(ctx, signal).Err()
	} else if method == nil {
		return nil, rest.Unimplemented(s.cfg.Name, name).Err()
	}
	release, err := s.cfg.Admit(ctx, isInput)
	if err != nil {
		return nil, err
	}
	defer release()

	var prefix [prefixBytes]byte
	if _, err := io.ReadFull(body, prefix[:]); errors.Is(err, io.EOF) {
		return nil, status.Error(codes.InvalidArgument, "The call has no request message.")
	} else if err != nil {
		return nil, rest.LateBody.Err()
	}
	body.Size, body.Encoding = int64(binary.BigEndian.Uint32(prefix[1:])), ""
	body.Reader = &messageReader{io.LimitedReader{R: body.Reader, N: body.Size}}
	if prefix[0] != 0 {
		body.Encoding = encoding
	}
	return method(ctx, body)
}

// A messageReader fails if its stream ends before the message does.
type messageReader struct{ io.LimitedReader }

func (r *messageReader) Read(p []byte) (int, error) {
	n, err := r.LimitedReader.Read(p)
	if errors.Is(err, io.EOF) && r.N > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// parseTimeout returns false if a timeout is absent, malformed, or too long to matter.
func parseTimeout(header string) (time.Duration, bool) {
	if header == "" {
		return 0, false
	}
	unit := timeoutUnits[header[len(header)-1]]
	n, err := strconv.ParseUint(header[:len(header)-1], 10, 32)
	return time.Duration(n) * unit, err == nil && unit > 0 && time.Duration(n) <= math.MaxInt64/unit
}

func writeGRPC(w http.ResponseWriter, reply proto.Message, err error) {
	header := w.Header()
	header.Set("Content-Type", grpcType)
	header.Set("Grpc-Accept-Encoding", strings.ReplaceAll(inflate.Encodings, " ", ""))
	header["Content-Length"], header["Date"] = nil, nil // which net/http would add
	var message []byte
	if err == nil {
		message, err = proto.MarshalOptions{}.MarshalAppend(make([]byte, prefixBytes), reply)
		if err != nil {
			err = status.Errorf(codes.Internal, "The reply cannot be encoded: %v", err)
		}
	}
	if err == nil {
		binary.BigEndian.PutUint32(message[1:], uint32(len(message)-prefixBytes))
		_, _ = w.Write(message) // fails only if the client has gone
		header.Set(http.TrailerPrefix+"Grpc-Status", "0")
		return
	}

	// An error goes in the headers. A client's retry policy applies only to such a reply.
	st, isStatus := status.FromError(err)
	if !isStatus {
		st = status.FromContextError(err)
	}
	details := st.Proto()
	details.Message = strings.ToValidUTF8(details.GetMessage(), "\uFFFD")
	header.Set("Grpc-Status", strconv.Itoa(int(st.Code())))
	header.Set("Grpc-Message", percentEncode(details.GetMessage()))
	if len(details.GetDetails()) > 0 {
		encoded, _ := proto.Marshal(details) // the text is valid
		header.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(encoded))
	}
}

// percentEncode escapes as little as gRPC allows, because clients limit the size of headers.
func percentEncode(message string) string {
	var b strings.Builder
	for i, c := range message {
		// HTTP/2 allows no space at either end of a value.
		if c < ' ' || c > '~' || c == '%' || c == ' ' && (i == 0 || i == len(message)-1) {
			b.WriteString(url.PathEscape(string(c)))
		} else {
			b.WriteRune(c)
		}
	}
	return b.String()
}
