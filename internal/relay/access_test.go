package relay

import (
	"encoding/base64"
	"net/http"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestCallerWithoutTheTokenIsRefused(t *testing.T) {
	const token = "s3cret-token"
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+token))
	inRig(t, Config{Tokens: Tokens{Write: []string{token}}}, func(r *rig) {
		req := fixture.Request(fixture.Gauge(0, time.Now(), 1))
		for _, given := range []string{"", "Bearer", "Bearer wrong", "Bearer " + token + "x", token, basic} {
			ctx := metadata.AppendToOutgoingContext(r.Context(), "authorization", given)
			for _, method := range monitoringpb.MetricService_ServiceDesc.Methods {
				err := r.conn.Invoke(ctx, "/google.monitoring.v3.MetricService/"+method.MethodName, req, &emptypb.Empty{})
				assert.Equal(r, codes.Unauthenticated, status.Code(err), method.MethodName)
			}
			_, err := r.otlp.Export(ctx, manyOrders(cumulative, 1, "grpc"))
			assert.Equal(r, codes.Unauthenticated, status.Code(err))
			assert.Equal(r, http.StatusUnauthorized, r.postJSON(seriesPath, req, "Authorization", given).code)
			assert.Equal(r, http.StatusUnauthorized, r.postJSON(exportPath, manyOrders(cumulative, 1, "json"), "Authorization", given).code)
			assert.Equal(r, http.StatusUnauthorized, r.get("/v3/"+fixture.Name+"/metricDescriptors", "Authorization", given).code)
		}
		assert.Zero(r, r.stored())

		for _, path := range []string{"/", "/metrics", "/tsgate/stats"} {
			assert.Equal(r, http.StatusUnauthorized, r.get(path).code, path)
			assert.Equal(r, http.StatusOK, r.get(path, "Authorization", basic).code, path)
			assert.NotContains(r, r.get(path, "Authorization", "Bearer "+token).body, token)
		}
		assert.Equal(r, http.StatusOK, r.get("/tsgate/health").code)
		assert.Equal(r, http.StatusOK, r.get("/tsgate/ready").code)

		_, err := r.metrics.CreateTimeSeries(metadata.AppendToOutgoingContext(r.Context(), "authorization", "Bearer "+token), req)
		require.NoError(r, err)
		assert.Equal(r, http.StatusOK, r.postJSON(exportPath, manyOrders(cumulative, 1, "json"), "Authorization", "bearer "+token).code)
		assert.Equal(r, 2, r.stored())
		assert.NotContains(r, r.log.String(), token)
	})
}

func TestPageOfAnotherOriginIsRefused(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		for _, header := range [][]string{{"Origin", "https://other.example"}, {"Sec-Fetch-Site", "cross-site"}} {
			assert.Equal(r, http.StatusForbidden, r.postJSON(seriesPath, fixture.Request(fixture.Gauge(0, time.Now(), 1)), header...).code)
			assert.Equal(r, http.StatusForbidden, r.postJSON(exportPath, manyOrders(cumulative, 1, "json"), header...).code)
			assert.Equal(r, http.StatusForbidden, r.get("/v3/"+fixture.Name+"/metricDescriptors", header...).code)
			assert.Empty(r, r.get("/tsgate/stats", header...).header.Get("Access-Control-Allow-Origin"))
		}
		assert.Zero(r, r.stored())
	})
}

func TestProjectThatIsNotAllowedIsRefused(t *testing.T) {
	inRig(t, Config{Projects: []string{fixture.Project}}, func(r *rig) {
		const other = "/v3/projects/other"
		req := fixture.Request(fixture.Gauge(0, time.Now(), 1))
		assert.Equal(r, http.StatusForbidden, r.postJSON(other+"/timeSeries", req).code)
		assert.Equal(r, http.StatusForbidden, r.postJSON(other+"/timeSeries:createService", req).code)
		assert.Equal(r, http.StatusForbidden, r.postJSON(other+"/metricDescriptors", totalDescriptor()).code)
		assert.Equal(r, http.StatusForbidden, r.get(other+"/metricDescriptors").code)
		assert.Equal(r, http.StatusForbidden, r.get(other+"/metricDescriptors/custom.googleapis.com/a").code)
		_, err := r.metrics.ListMetricDescriptors(r.Context(), &monitoringpb.ListMetricDescriptorsRequest{Name: "organizations/1"})
		assert.Equal(r, codes.InvalidArgument, status.Code(err))

		req.TimeSeries[0].Resource.Labels["project_id"] = "other"
		assert.Equal(r, codes.InvalidArgument, status.Code(r.write(req.TimeSeries...)), "a series is never rerouted")

		export := withAttributes(manyOrders(cumulative, 2, "grpc"), "gcp.project_id", "other")
		_, err = r.otlp.Export(r.Context(), export)
		assert.Equal(r, codes.PermissionDenied, status.Code(err))
		assert.Zero(r, r.stored())

		export.ResourceMetrics = append(export.ResourceMetrics, manyOrders(cumulative, 1, "grpc").ResourceMetrics...)
		resp, err := r.otlp.Export(r.Context(), export)
		require.NoError(r, err)
		assert.EqualValues(r, 2, resp.GetPartialSuccess().GetRejectedDataPoints())
		assert.Equal(r, 1, r.stored())
		assert.Equal(r, []string{fixture.Project}, r.service.Projects())
	})
}

// Only the service knows whether a number and an id are one project, and it refuses a
// label of another. So it is enough that the label never chooses the request's project.
func TestProjectNumberInALabelDoesNotChooseTheProject(t *testing.T) {
	inRig(t, Config{Projects: []string{fixture.Project}}, func(r *rig) {
		ts := fixture.Gauge(0, time.Now(), 1)
		ts.Resource.Labels["project_id"] = "123456789"
		require.NoError(r, r.write(ts))
		r.export(withAttributes(manyOrders(cumulative, 1, "grpc"), "gcp.resource_type", "global", "gcp.global.project_id", "123456789"))
		assert.Equal(r, 2, r.stored())
		assert.Equal(r, []string{fixture.Project}, r.service.Projects())
	})
}

func TestReadsAndDeletionsAreRefused(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		require.NoError(r, r.write(fixture.Gauge(0, time.Now(), 1)))
		r.stored()
		name := fixture.Name + descriptorsPath + "custom.googleapis.com/shop/level"
		_, err := r.metrics.DeleteMetricDescriptor(r.Context(), &monitoringpb.DeleteMetricDescriptorRequest{Name: name})
		assert.Equal(r, codes.PermissionDenied, status.Code(err))
		_, err = r.metrics.ListTimeSeries(r.Context(), &monitoringpb.ListTimeSeriesRequest{Name: fixture.Name})
		assert.Equal(r, codes.PermissionDenied, status.Code(err))
		assert.Equal(r, http.StatusForbidden, r.do(http.MethodDelete, "/v3/"+name, nil).code)
		assert.Equal(r, http.StatusForbidden, r.get(seriesPath).code)
		assert.Equal(r, http.StatusForbidden, r.get("/v3/"+fixture.Name+"/monitoredResourceDescriptors").code)
		assert.Equal(r, http.StatusNotImplemented, r.get("/v3/"+fixture.Name+"/alertPolicies").code)
		assert.Equal(r, 1, r.stored())
	})
}

func TestOnlyARefusedWriteLosesPoints(t *testing.T) {
	inRig(t, Config{Projects: []string{fixture.Project}}, func(r *rig) {
		assert.Equal(r, http.StatusForbidden, r.get("/v3/projects/other/metricDescriptors").code)
		assert.Equal(r, http.StatusForbidden, r.get("/v1/metrics", "Sec-Fetch-Site", "cross-site").code)
		assert.Equal(r, http.StatusNotFound, r.get("/favicon.ico").code)
		assert.False(r, r.relay.LostWrite())

		r.postJSON("/v3/projects/other/timeSeries", fixture.Request(fixture.Gauge(0, time.Now(), 1)))
		assert.True(r, r.relay.LostWrite())
	})
}

func TestTracesWithoutTheTokenLoseNoPoints(t *testing.T) {
	inRig(t, Config{Tokens: Tokens{Write: []string{"s3cret"}}}, func(r *rig) {
		assert.Equal(r, http.StatusUnauthorized, r.postJSON("/v1/traces", &emptypb.Empty{}).code)
		assert.False(r, r.relay.LostWrite())
		assert.Equal(r, http.StatusUnauthorized, r.postJSON(exportPath, &emptypb.Empty{}).code)
		assert.True(r, r.relay.LostWrite())
	})
}
