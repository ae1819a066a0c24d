package reply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
)

func TestRefusalsShareAPartWhenTheirWordsMatch(t *testing.T) {
	var refusals reply.Refusals
	assert.NoError(t, refusals.Status(6).Err())

	refusals.Add(0, nil, codes.InvalidArgument, "Unknown metric: a.b/c")
	order := refusals.Add(1, nil, codes.InvalidArgument, "Points must be written in order.")
	refusals.Add(2, nil, codes.InvalidArgument, "Unknown metric: a.b/c")
	refusals.OverName(order, []int{4, 5})

	got := reply.FromError(refusals.Status(6).Err(), 6)
	assert.Equal(t, reply.Preamble+": timeSeries[0,2]: Unknown metric: a.b/c; "+
		"timeSeries[1,4,5]: write for resource failed: Points must be written in order.", got.Message)
	assert.Equal(t, &reply.Summary{Total: 6, Written: 3, Failures: map[codes.Code]int{codes.InvalidArgument: 3}}, got.Summary)
}
