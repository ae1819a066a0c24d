package relay

import (
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// totalDescriptor declares the metric of fixture.Counter, without its label.
func totalDescriptor() *metric.MetricDescriptor {
	return &metric.MetricDescriptor{
		Type: "custom.googleapis.com/shop/total", Unit: "By",
		MetricKind: metric.MetricDescriptor_CUMULATIVE, ValueType: metric.MetricDescriptor_INT64,
	}
}

func (r *rig) declare(descriptor *metric.MetricDescriptor) error {
	_, err := r.metrics.CreateMetricDescriptor(r.Context(), &monitoringpb.CreateMetricDescriptorRequest{Name: fixture.Name, MetricDescriptor: descriptor})
	return err
}

func named(descriptor *metric.MetricDescriptor) *monitoringpb.GetMetricDescriptorRequest {
	return &monitoringpb.GetMetricDescriptorRequest{Name: fixture.Name + descriptorsPath + descriptor.GetType()}
}

func TestDescriptorCallsGoToTheService(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		descriptor := totalDescriptor()
		require.NoError(r, r.declare(descriptor))
		_, err := r.direct().GetMetricDescriptor(r.Context(), named(descriptor))
		require.NoError(r, err)
		assert.NoError(r, r.write(fixture.Counter(0, time.Now().Add(-time.Hour), time.Now(), 1)), "the declaration lacks the label")
		assert.Equal(r, 1, r.stored())

		descriptor.MetricKind = metric.MetricDescriptor_GAUGE
		assert.Equal(r, codes.AlreadyExists, status.Code(r.declare(descriptor)))
		descriptor.Type += "2"
		require.NoError(r, r.declare(descriptor))

		list := &monitoringpb.ListMetricDescriptorsRequest{Name: fixture.Name, PageSize: 1, Filter: `metric.type = starts_with("custom.")`}
		var types []string
		for range 2 {
			page, err := r.metrics.ListMetricDescriptors(r.Context(), list)
			require.NoError(r, err)
			require.Len(r, page.GetMetricDescriptors(), 1)
			types, list.PageToken = append(types, page.GetMetricDescriptors()[0].GetType()), page.GetNextPageToken()
		}
		assert.ElementsMatch(r, []string{totalDescriptor().Type, descriptor.Type}, types)
		assert.Empty(r, list.PageToken)
	})
}

// Google's SDK exporters get each descriptor, create it if it is not found, and only
// then write, all within one deadline of 30 seconds.
func TestOutageDoesNotStallAnExporterAtItsDescriptors(t *testing.T) {
	for _, fault := range []string{"unavailable", "hang"} {
		inRig(t, Config{}, func(r *rig) {
			r.fail(fault, fault+",method=CreateMetricDescriptor", fault+",method=GetMetricDescriptor")
			began := time.Now()
			var descriptor *metric.MetricDescriptor
			for i := range 50 {
				descriptor = totalDescriptor()
				descriptor.Type += strconv.Itoa(i)
				_, err := r.metrics.GetMetricDescriptor(r.Context(), named(descriptor))
				require.Equal(r, codes.NotFound, status.Code(err))
				require.NoError(r, r.declare(descriptor))
			}
			assert.LessOrEqual(r, time.Since(began), answerWait)
			_, err := r.metrics.GetMetricDescriptor(r.Context(), named(descriptor))
			assert.NoError(r, err)

			// The series relies on the descriptor for its kind, and reaches the service first.
			ts := fixture.Counter(0, began.Add(-time.Hour), time.Now(), 1)
			ts.Metric.Type, ts.MetricKind = descriptor.Type, metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED
			require.NoError(r, r.write(ts))
			r.fail(fault + ",method=CreateMetricDescriptor")
			assert.Equal(r, 1, r.stored())

			r.fail()
			r.stored()
			created, err := r.direct().GetMetricDescriptor(r.Context(), named(descriptor))
			require.NoError(r, err)
			assert.Equal(r, "By", created.GetUnit())
			r.relay.descriptors.mu.Lock()
			defer r.relay.descriptors.mu.Unlock()
			assert.Empty(r, r.relay.descriptors.held)
		})
	}
}

func TestHeldDescriptorDoesNotUndoANewerOne(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		descriptor := totalDescriptor()
		r.fail("unavailable,method=CreateMetricDescriptor")
		require.NoError(r, r.declare(descriptor))
		r.fail()
		descriptor.Description = "The newer one."
		require.NoError(r, r.declare(descriptor))
		time.Sleep(2 * retryInterval)
		created, err := r.direct().GetMetricDescriptor(r.Context(), named(descriptor))
		require.NoError(r, err)
		assert.Equal(r, "The newer one.", created.GetDescription())
	})
}
