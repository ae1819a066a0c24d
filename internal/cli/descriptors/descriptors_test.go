package descriptors_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/api/metric"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/descriptors"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

const day = 24 * time.Hour

var everything = regexp.MustCompile(`.*`)

// A rig is an emulator, with the project under test and a client of the test's own.
type rig struct {
	*testing.T
	server  *emulator.Server
	client  *monitoring.MetricClient
	project *descriptors.Project
	// afterCall, if set, may change the reply to each of the project's calls.
	afterCall func(resp any)
}

func run(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, server: emulator.Start(t, emulator.Config{})}
		intercept := func(ctx context.Context, method string, req, resp any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			err := invoke(ctx, method, req, resp, conn, opts...)
			if r.afterCall != nil {
				r.afterCall(resp)
			}
			return err
		}
		var err error
		r.client, err = monitoring.NewMetricClient(t.Context(), r.server.ClientOptions()...)
		require.NoError(t, err)
		r.project, err = descriptors.Open(t.Context(), fixture.Project,
			append(r.server.ClientOptions(), option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(intercept)))...)
		require.NoError(t, err)
		test(r)
		assert.NoError(t, r.project.Close())
		assert.NoError(t, r.client.Close())
	})
}

func (r *rig) write(metricTypes ...string) {
	for _, metricType := range metricTypes {
		ts := fixture.Gauge(1, time.Now(), 1)
		ts.Metric.Type = metricType
		require.NoError(r, r.client.CreateTimeSeries(r.Context(), fixture.Request(ts)))
	}
}

func (r *rig) declare(count int) {
	for i := range count {
		_, err := r.client.CreateMetricDescriptor(r.Context(), &monitoringpb.CreateMetricDescriptorRequest{
			Name: "projects/" + fixture.Project,
			MetricDescriptor: &metric.MetricDescriptor{
				Type: fmt.Sprintf("custom.googleapis.com/m%04d", i), MetricKind: metric.MetricDescriptor_GAUGE, ValueType: metric.MetricDescriptor_INT64,
			},
		})
		require.NoError(r, err)
	}
}

func (r *rig) fail(spec string) {
	fault, err := emulator.ParseFault(spec)
	require.NoError(r, err)
	require.NoError(r, r.server.AddFault(fault))
}

func (r *rig) delete(d descriptors.Deletion) (complete bool, output string) {
	var out strings.Builder
	complete, err := r.project.Delete(r.Context(), &out, d)
	require.NoError(r, err)
	return complete, out.String()
}

// left returns the types of all of the project's descriptors.
func (r *rig) left() (types []string) {
	r.server.ClearFaults()
	for d, err := range r.client.ListMetricDescriptors(r.Context(), &monitoringpb.ListMetricDescriptorsRequest{Name: "projects/" + fixture.Project}).All() {
		require.NoError(r, err)
		types = append(types, d.GetType())
	}
	return types
}

func TestAListFollowsEveryPage(t *testing.T) {
	run(t, func(r *rig) {
		r.declare(2500)
		r.write("workload.googleapis.com/a", "agent.googleapis.com/cpu")
		r.fail("unavailable,method=ListMetricDescriptors,every=2")
		listing, err := r.project.List(r.Context(), regexp.MustCompile(`m2499|/a$|cpu`))
		require.NoError(r, err)
		var out strings.Builder
		require.NoError(r, listing.WriteText(&out))
		assert.Equal(r, `METRIC                       KIND   VALUE  LABELS
custom.googleapis.com/m2499  GAUGE  INT64  -
workload.googleapis.com/a    GAUGE  INT64  id

2 descriptors listed. The project uses, of its default quotas:
  custom:                             2,500 of 10,000 (25%)
  workload, external and prometheus:  1 of 25,000 (0%)
`, out.String())
	})
}

func TestNothingIsDeletedFromHalfAList(t *testing.T) {
	run(t, func(r *rig) {
		r.declare(1001)
		r.fail("internal,method=ListMetricDescriptors,skip=1")
		_, err := r.project.Delete(r.Context(), &strings.Builder{}, descriptors.Deletion{Metric: everything, Confirmed: true})
		require.ErrorContains(r, err, "listing the descriptors of demo-project: Internal")
		assert.Len(r, r.left(), 1001)
	})
}

func TestDeletionKeepsUnderTheRateAndWaitsForAQuota(t *testing.T) {
	run(t, func(r *rig) {
		r.declare(1200)
		r.write("external.googleapis.com/user/a", "prometheus.googleapis.com/a/gauge", "workload.googleapis.com/a", "agent.googleapis.com/cpu")
		r.fail("descriptor-rate,method=DeleteMetricDescriptor,skip=600,for=1m")
		r.fail("unavailable,after-commit,method=DeleteMetricDescriptor,count=1")
		perSecond := map[int64]int{}
		r.afterCall = func(any) { perSecond[time.Now().Unix()]++ }

		complete, out := r.delete(descriptors.Deletion{Metric: everything, Confirmed: true})
		assert.True(r, complete)
		assert.Contains(r, out, "[1203/1203] deleted workload.googleapis.com/a\n1,203 descriptors matched: 1,203 deleted.\n")
		assert.Greater(r, r.server.Stats().FaultsApplied, 2)
		assert.Equal(r, []string{"agent.googleapis.com/cpu"}, r.left())
		for _, calls := range perSecond {
			assert.Less(r, calls, 6000/60)
		}
	})
}

func TestOnlyUnusedMetricsAreDeletedAndOnlyWhenConfirmed(t *testing.T) {
	run(t, func(r *rig) {
		r.write("custom.googleapis.com/old")
		time.Sleep(2 * day)
		r.write("custom.googleapis.com/recent")
		time.Sleep(29 * day)
		d := descriptors.Deletion{Metric: everything, UnusedFor: 30 * day}

		_, out := r.delete(d)
		assert.Equal(r, `[1/2] would delete custom.googleapis.com/old
[2/2] in use custom.googleapis.com/recent
2 descriptors matched: 1 to delete, 1 in use.
Nothing was deleted. Add --yes to delete them, with all of their data. That cannot be undone.
`, out)
		assert.Len(r, r.left(), 2)

		d.Confirmed = true
		r.delete(d)
		assert.Equal(r, []string{"custom.googleapis.com/recent"}, r.left())
	})
}

func TestAFailedReadDoesNotMeanUnused(t *testing.T) {
	for spec, summary := range map[string]string{
		"permission-denied": "0 deleted, 1 failed, 2 not tried.", "unavailable": "0 deleted, 1 failed, 2 not tried.",
		"request-quota": "0 deleted, 1 failed, 2 not tried.", "hang": "0 deleted, 1 failed, 2 not tried.",
		"metric-unknown": "0 deleted, 3 failed.", "list-filter": "0 deleted, 3 failed.",
	} {
		run(t, func(r *rig) {
			r.declare(3)
			r.fail(spec + ",method=ListTimeSeries")
			complete, out := r.delete(descriptors.Deletion{Metric: everything, UnusedFor: day, Confirmed: true})
			assert.False(r, complete, spec)
			assert.Contains(r, out, summary, spec)
			assert.Len(r, r.left(), 3, spec)
		})
	}
}

func TestAnEmptyPageThatIsNotTheWholeAnswerDoesNotMeanUnused(t *testing.T) {
	for name, change := range map[string]func(*monitoringpb.ListTimeSeriesResponse){
		"errors":     func(page *monitoringpb.ListTimeSeriesResponse) { page.ExecutionErrors = []*spb.Status{{Code: 14}} },
		"more pages": func(page *monitoringpb.ListTimeSeriesResponse) { page.NextPageToken = "0_9223372036854775807" },
	} {
		run(t, func(r *rig) {
			r.write("custom.googleapis.com/a")
			r.afterCall = func(resp any) {
				if page, ok := resp.(*monitoringpb.ListTimeSeriesResponse); ok {
					page.TimeSeries, r.afterCall = nil, nil
					change(page)
				}
			}
			r.delete(descriptors.Deletion{Metric: everything, UnusedFor: day, Confirmed: true})
			assert.Nil(r, r.afterCall, name)
			assert.Len(r, r.left(), 1, name)
		})
	}
}

func TestAnInterruptedDeletionSaysHowFarItGot(t *testing.T) {
	run(t, func(r *rig) {
		r.declare(5)
		r.fail("hang,method=DeleteMetricDescriptor,skip=2")
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(time.Second, cancel)
		var out strings.Builder
		_, err := r.project.Delete(ctx, &out, descriptors.Deletion{Metric: everything, Confirmed: true})
		require.ErrorIs(r, err, context.Canceled)
		assert.Contains(r, out.String(), "2 deleted, 1 failed, 2 not tried.")
		assert.Len(r, r.left(), 3)
	})
}
