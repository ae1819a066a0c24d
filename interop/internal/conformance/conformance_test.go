package conformance

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/validate"
)

const project = "demo-project"

func TestMain(m *testing.M) { offline.Main(m) }

func newClient(t *testing.T, options ...option.ClientOption) *monitoring.MetricClient {
	client, err := monitoring.NewMetricClient(t.Context(), options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

// standIn is a server on loopback that passes each call to an emulator, and edits the replies to writes.
type standIn struct {
	monitoringpb.UnimplementedMetricServiceServer
	backend *monitoring.MetricClient
	edit    func(error) error
}

func (s *standIn) CreateTimeSeries(ctx context.Context, request *write) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.edit(s.backend.CreateTimeSeries(ctx, request))
}

func (s *standIn) CreateMetricDescriptor(ctx context.Context, request *declare) (*metric.MetricDescriptor, error) {
	return s.backend.CreateMetricDescriptor(ctx, request)
}

func (s *standIn) DeleteMetricDescriptor(ctx context.Context, request *monitoringpb.DeleteMetricDescriptorRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.backend.DeleteMetricDescriptor(ctx, request)
}

// runAgainst also checks that the run leaves only the descriptor that the project had before.
func runAgainst(ctx context.Context, t *testing.T, cfg emulator.Config, edit func(error) error) (*Report, error) {
	own := &metric.MetricDescriptor{Type: customDomain + "/tsgate_conformance_mine", MetricKind: metric.MetricDescriptor_GAUGE, ValueType: metric.MetricDescriptor_INT64}
	cfg.Validate.Lenient = true
	backend := newClient(t, emulator.Start(t, cfg).ClientOptions()...)
	_, err := backend.CreateMetricDescriptor(ctx, &declare{Name: "projects/" + project, MetricDescriptor: own})
	require.NoError(t, err)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	monitoringpb.RegisterMetricServiceServer(server, &standIn{backend: backend, edit: edit})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	plan, err := NewPlan(project)
	require.NoError(t, err)
	report, runErr := plan.Run(ctx, newClient(t, option.WithEndpoint(listener.Addr().String()), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials()))), 0)

	left := backend.ListMetricDescriptors(t.Context(), &monitoringpb.ListMetricDescriptorsRequest{Name: "projects/" + project})
	first, err := left.Next()
	require.NoError(t, err)
	assert.Equal(t, own.Type, first.Type)
	second, err := left.Next()
	assert.ErrorIs(t, err, iterator.Done, second.GetType())
	return report, runErr
}

func unchanged(err error) error { return err }

func TestServerThatDiffersInThreeRules(t *testing.T) {
	cfg := emulator.Config{Validate: validate.Config{Limits: validate.Limits{LabelValueLength: 2000}}}
	report, err := runAgainst(t.Context(), t, cfg, func(err error) error {
		refusal := status.Convert(err).Proto()
		if at := strings.Index(refusal.GetMessage(), "Field metric.labels had an invalid value: The metric"); at >= 0 {
			return status.Error(codes.InvalidArgument, refusal.GetMessage()[at:])
		}
		if refusal != nil {
			refusal.Message = strings.Replace(refusal.Message, "Duplicate TimeSeries encountered.", "The series is there twice.", 1)
		}
		return status.ErrorProto(refusal)
	})
	require.NoError(t, err)
	aspects := map[Probe][]string{}
	for _, d := range report.Differences {
		aspects[d.Probe] = d.Aspects()
	}
	assert.Equal(t, map[Probe][]string{
		{rule.LabelValueLength, true}: {"code"}, {rule.LabelCount, true}: {"scope"}, {rule.SeriesDuplicate, true}: {"wording"},
	}, aspects)
	var text strings.Builder
	report.Print(&text)
	assert.Contains(t, text.String(), "label-value-length, past the limit: differs in code\n  service:  OK\n  emulator: InvalidArgument for the series: ")
	assert.Contains(t, text.String(), "Rules that differ: 3.")
}

func TestTransientErrorsAndClockSkewAreNoDifference(t *testing.T) {
	report, err := runAgainst(t.Context(), t, emulator.Config{
		Validate: validate.Config{Now: func() time.Time { return time.Now().Add(3 * time.Second) }},
		Faults:   []emulator.Fault{{Code: codes.Unavailable, Every: 3}},
	}, unchanged)
	require.NoError(t, err)
	assert.Empty(t, report.Differences)
}

func TestRefusedCallerStopsTheRun(t *testing.T) {
	report, err := runAgainst(t.Context(), t, emulator.Config{Faults: []emulator.Fault{{Rule: "permission-denied"}}}, unchanged)
	assert.Equal(t, codes.PermissionDenied, status.Code(err))
	assert.Nil(t, report)
}

func TestInterruptedRunCleansUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := runAgainst(ctx, t, emulator.Config{}, func(err error) error {
		if err != nil {
			cancel()
		}
		return err
	})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestEveryRuleIsProbedOrSaysWhyNot(t *testing.T) {
	for _, r := range rule.All() {
		if r.Judge == rule.Validator {
			assert.NotEqual(t, probes[r.ID] != nil, notProbed[r.ID] != "", r.ID)
		}
	}
}

func TestEachPairOfProbesStraddlesItsRule(t *testing.T) {
	for _, project := range []string{project, "123456789012"} {
		plan, err := NewPlan(project)
		require.NoError(t, err)
		server := emulator.Start(t, emulator.Config{Validate: validate.Config{Lenient: true}})
		r := &run{Plan: plan, emulator: newClient(t, server.ClientOptions()...)}
		for _, probe := range plan.probes {
			server.Reset()
			var sent footprint
			for _, call := range plan.calls(probe, time.Now()) {
				sent.add(calls{call})
				_ = r.send(t.Context(), r.emulator, call) // the findings tell more
			}
			for _, metricType := range sent.types {
				assert.Contains(t, metricType, "/"+plan.prefix, probe)
			}
			var refused, broken []rule.ID
			for _, f := range server.Findings() {
				if broken = append(broken, rule.ID(f.Rule)); f.Severity == validate.Error {
					refused = append(refused, rule.ID(f.Rule))
				}
			}
			switch {
			case probe.Past:
				require.NotEmpty(t, broken, probe)
				assert.Equal(t, probe.Rule, append(refused, broken...)[0], probe)
			case probe.Rule == rule.StringLength:
				assert.Equal(t, []rule.ID{rule.ValueTypeUnsupported}, refused)
			default:
				assert.Empty(t, refused, probe)
			}
		}
	}
}
