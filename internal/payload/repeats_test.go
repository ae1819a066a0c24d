package payload

import (
	"strings"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
)

func on(resource string) string { return `{"resource":` + resource + `,"unit":"s"}` }

func TestARepeatedResourceIsDecodedOnce(t *testing.T) {
	pod := on(`{"type":"t","labels":{"pod":"a"}}`)
	got := values(read(t, JSON, request(pod, on(`{"type":"u"}`))+"\n"+request(pod)))
	require.Len(t, got, 3)
	require.Same(t, got[0].Resource, got[2].Resource)
	require.Equal(t, "s", got[2].Unit)
}

func TestResourcesThatStartAlikeStayApart(t *testing.T) {
	long := strings.Repeat("x", 2000)
	input := request(
		on(`{"labels":{"pod":"a"}}`),
		on(`{"labels":{"pod":"a"},"type":"t"}`),
		on(`{"labels":{"pod":"a"},"type":"u"}`),
		on(`{"labels":{"pod":"a"}}`),
		on(`{"labels":{"pod":"{a}1"}}`),
		on(`{"labels":{"pod":"{a}2"}}`),
		on(`{"labels":{"pod":"`+long+`1"}}`),
		on(`{"labels":{"pod":"`+long+`2"}}`),
	)
	var want monitoringpb.CreateTimeSeriesRequest
	require.NoError(t, protojson.Unmarshal([]byte(input), &want))
	requireSeries(t, want.TimeSeries, read(t, JSON, input))
}

func TestAFaultyResourceIsFaultyEveryTime(t *testing.T) {
	const pod = `{"labels":{"pod":"a"}}`
	twice, noColon := on(`{"labels":{"pod":"a","pod":"b"}}`), `{"resource" `+pod+`}`
	require.Equal(t, "[xx.x.]", sketch(read(t, JSON, request(twice, twice, on(pod), noColon, on(pod)))))
}

func TestRepeatedBucketsAreDecodedOnce(t *testing.T) {
	histogram := func(bounds string) string {
		return `{"points":[{"value":{"distributionValue":{"bucketOptions":{"explicitBuckets":{"bounds":[` + bounds + `]}},"count":"1"}}}]}`
	}
	input := request(histogram("1,2"), histogram("1,3"), histogram("1,2"))
	var want monitoringpb.CreateTimeSeriesRequest
	require.NoError(t, protojson.Unmarshal([]byte(input), &want))
	chunks := read(t, JSON, input)
	requireSeries(t, want.TimeSeries, chunks)

	got := values(chunks)
	require.Same(t, got[0].Points[0].Value.GetDistributionValue().BucketOptions, got[2].Points[0].Value.GetDistributionValue().BucketOptions)
}
