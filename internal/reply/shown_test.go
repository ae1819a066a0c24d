package reply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

func TestEachFormShowsItsSeries(t *testing.T) {
	const value = "a:1, b"
	labels, job := map[string]string{"k": value}, map[string]string{"job": value}
	for name, want := range map[string]reply.Example{
		"2018":         {},
		"2023":         {Metric: metricType, MetricLabels: labels, Resource: "generic_task", ResourceLabels: job},
		"2024 storage": {Resource: "generic_task", ResourceLabels: job},
		"2025":         {Metric: metricType, MetricLabels: labels, Resource: "generic_task", ResourceLabels: job},
		"2026":         {Metric: metricType, MetricLabels: labels, Resource: "global"},
	} {
		message, _ := twoParts(forms[name], value)
		for _, part := range reply.Parse(codes.Internal, message, nil, 10).Parts {
			assert.Equal(t, want, part.Example(), name)
			assert.Equal(t, want.Metric, part.Metric(), name)
		}
	}
}

func TestTelemetryRefusalsReadBack(t *testing.T) {
	resource := map[string]string{"note": tooOften}
	st := reply.TelemetryFailure([]reply.TelemetryError{
		{Message: reply.TelemetryNoInstance, Points: 1, Resource: resource},
		{Message: reply.TelemetryNoLocation, Points: 5, Metric: "till.sales"},
		{Message: reply.TelemetryNoInstance, Points: 2},
	})
	assert.Equal(t, codes.InvalidArgument, st.Code())
	assert.JSONEq(t, `{"errors":[{"code":"INVALID_ARGUMENT","error_message":"prometheus_target resource type must have an instance specified",`+
		`"num_data_points":3,"example_resource_attributes":{"note":"`+tooOften+`"}},`+
		`{"code":"INVALID_ARGUMENT","error_message":"write for resource failed: Unrecognized region or location.",`+
		`"num_data_points":5,"example_resource_attributes":{},"example_metric_name":"till.sales","example_metric_attributes":{}}]}`, st.Message())

	got := reply.FromError(st.Err(), 0)
	require.Equal(t, causes{cause(rule.ResourceLabelMissing), cause(rule.ResourceLocation)}, replytest.Causes(got))
	assert.Equal(t, reply.Example{ResourceLabels: resource}, got.Parts[0].Example())
	assert.Equal(t, "till.sales", got.Parts[1].Metric())
	total, _ := got.Failures()
	assert.Equal(t, reply.Exactly(8), total)
	assert.NoError(t, reply.TelemetryFailure(nil).Err())
}

func TestOnlyAnExcerptIsReadAsAListWithoutItsPreamble(t *testing.T) {
	const text = outOfOrder + ": timeSeries[3]; " + internalFault + ": timeSeries[4]"
	assert.False(t, reply.Parse(codes.Internal, text, nil, 0).Partial)
	got := reply.ParseExcerpt(codes.Internal, text, nil)
	assert.Equal(t, causes{cause(rule.PointOrder, 3), cause(rule.ServiceTransient, 4)}, replytest.Causes(got))
}
