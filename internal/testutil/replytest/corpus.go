// Package replytest reads the corpus of real replies for tests.
package replytest

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// Sample is a real reply. Parts and Complete are model-labelled.
type Sample struct {
	ID      string
	Code    codes.Code
	Message string
	Summary *struct {
		Total, Success int32
		Errors         []struct{ Code, Count int32 }
	}
	Parts []struct {
		Cause     string
		Series    []int
		Retryable bool
	}
	Complete, Shortened bool
}

// Corpus returns every sample, or skips the test if there is no corpus.
func Corpus(t testing.TB) []Sample {
	t.Helper()
	data, err := os.ReadFile(fixture.Corpus(t, "replies.jsonl"))
	require.NoError(t, err)
	var all []Sample
	for line := range bytes.Lines(data) {
		var s Sample
		require.NoError(t, json.Unmarshal(line, &s))
		all = append(all, s)
	}
	require.NotEmpty(t, all)
	return all
}

// Status returns the sample as a server sends it.
func (s Sample) Status() *status.Status {
	st := status.New(s.Code, s.Message)
	if s.Summary == nil {
		return st
	}
	summary := &monitoringpb.CreateTimeSeriesSummary{TotalPointCount: s.Summary.Total, SuccessPointCount: s.Summary.Success}
	for _, e := range s.Summary.Errors {
		summary.Errors = append(summary.Errors, &monitoringpb.CreateTimeSeriesSummary_Error{Status: &spb.Status{Code: e.Code}, PointCount: e.Count})
	}
	st, _ = st.WithDetails(summary) // fails only for the code OK
	return st
}

// Cause is what a part says.
type Cause struct {
	Rule      rule.ID
	Series    []int
	Retryable bool
}

// Causes returns what the reply's parts say.
func Causes(r reply.Reply) []Cause {
	all := make([]Cause, len(r.Parts))
	for i, part := range r.Parts {
		all[i] = Cause{part.Rule, part.Series, part.Retryable}
	}
	return all
}

// Causes returns what the sample's labels say.
func (s Sample) Causes(t testing.TB) []Cause {
	t.Helper()
	all := make([]Cause, len(s.Parts))
	for i, part := range s.Parts {
		id, renamed := causes[part.Cause]
		if !renamed {
			var err error
			id, err = rule.Parse(part.Cause)
			require.NoError(t, err)
		}
		all[i] = Cause{id, part.Series, part.Retryable}
	}
	return all
}

// causes holds the labels that are not rule ids themselves.
var causes = map[string]rule.ID{
	"cardinality":                 rule.SeriesCardinality,
	"concurrent-edits":            rule.ServiceTransient,
	"deadline-exceeded":           rule.ServiceTransient,
	"descriptor-rate-quota":       rule.DescriptorRate,
	"distribution-bucket-options": rule.BucketOptions,
	"distribution-count-mismatch": rule.BucketSum,
	"distribution-exemplars":      rule.ExemplarOrder,
	"distribution-negative-count": rule.BucketCounts,
	"distribution-non-finite":     rule.DistributionStats,
	"distribution-zero-count":     rule.DistributionStats,
	"duplicate-series":            rule.SeriesDuplicate,
	"internal":                    rule.ServiceTransient,
	"label-key-too-long":          rule.LabelKeyLength,
	"label-value-too-long":        rule.LabelValueLength,
	"location-unknown":            rule.ResourceLocation,
	"metric-label-unknown":        rule.LabelUnknown,
	"metric-missing":              rule.SeriesIncomplete,
	"metric-type-invalid":         rule.MetricTypeFormat,
	"out-of-order-end":            rule.PointOrder,
	"out-of-order-start":          rule.StartOrder,
	"project-mismatch":            rule.ResourceProject,
	"request-name-invalid":        rule.RequestName,
	"reserved-metric":             rule.MetricDomainReserved,
	"sampling-too-frequent":       rule.SamplingPeriod,
	"start-not-before-end":        rule.IntervalEmpty,
	"string-value-too-long":       rule.StringLength,
	"too-far-ahead":               rule.PointFuture,
	"too-many-labels":             rule.LabelCount,
	"too-many-series":             rule.RequestSize,
	"too-old":                     rule.PointPast,
	"transport":                   rule.ServiceTransient,
	"unavailable":                 rule.ServiceTransient,
	"unknown":                     rule.Unclassified,
}
