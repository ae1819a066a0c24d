package server

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // lets clients compress
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// ServeGRPC serves gRPC on l, and closes l when it returns. It returns nil once
// the server is closed.
func (s *Server) ServeGRPC(l net.Listener) error {
	if err := s.grpc.Serve(&peerListener{Listener: l, open: &s.connections}); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) newGRPC() *grpc.Server {
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(s.cfg.MaxRequestBytes),
		grpc.MaxHeaderListSize(uint32(s.cfg.MaxHeaderBytes)),
		grpc.ConnectionTimeout(s.cfg.ReadTimeout),
		grpc.WaitForHandlers(true),
		grpc.UnknownServiceHandler(s.unknownMethod),
	}
	if len(s.methods) > 0 {
		options = append(options, frameOptions()...)
	}
	server := grpc.NewServer(append(options, s.cfg.GRPCOptions...)...)
	server.RegisterService(s.withReceive(monitoringpb.MetricService_ServiceDesc), s.cfg.Metrics)
	server.RegisterService(s.withReceive(colmetricspb.MetricsService_ServiceDesc), exportService{export: s.cfg.Export})
	return server
}

func (s *Server) unknownMethod(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	if signal := otherSignals[method]; signal != "" {
		return s.refuseSignal(stream.Context(), signal).Err()
	}
	return rest.Unimplemented(s.cfg.Name, method).Err()
}

// withReceive returns a copy of a service whose methods call Admit, and then read
// their requests through receive or leave that to an input.
func (s *Server) withReceive(desc grpc.ServiceDesc) *grpc.ServiceDesc {
	desc.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		isWrite := strings.HasPrefix(m.MethodName, "Create") || m.MethodName == "Export"
		unread := s.methods["/"+desc.ServiceName+"/"+m.MethodName]
		desc.Methods[i].Handler = func(srv any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
			release, err := s.cfg.Admit(ctx, unread != nil)
			if err != nil {
				return nil, err
			}
			defer release()
			if unread != nil {
				return s.withFrame(ctx, unread)
			}
			return m.Handler(srv, ctx, func(req any) error {
				err := s.receive(decode, req)
				if id := brokenRule(err); id != "" && isWrite {
					s.cfg.Refused(ctx, "", id, status.Convert(err).Message())
				}
				return err
			}, interceptor)
		}
	}
	return &desc
}

// receive reads and decodes a request within the read timeout. gRPC cannot
// interrupt a read, but it ends the stream, and so the read, when the handler returns.
func (s *Server) receive(decode func(any) error, req any) error {
	decoded := make(chan error, 1)
	go func() { decoded <- decode(req) }()
	select {
	case err := <-decoded:
		return err
	case <-time.After(s.cfg.ReadTimeout):
		return status.Errorf(codes.DeadlineExceeded, "The request did not arrive within %s.", s.cfg.ReadTimeout)
	}
}

// brokenRule returns the rule behind one of gRPC's own errors, or "".
func brokenRule(err error) rule.ID {
	switch st := status.Convert(err); {
	case st.Code() == codes.ResourceExhausted:
		return rule.RequestSize
	case strings.Contains(st.Message(), "invalid UTF-8"):
		return rule.InvalidUTF8
	case st.Code() == codes.Internal && strings.Contains(st.Message(), "unmarshal"):
		return rule.PayloadSyntax
	}
	return ""
}
