package reply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

func TestCorpus(t *testing.T) {
	for _, sample := range replytest.Corpus(t) {
		t.Run(sample.ID, func(t *testing.T) {
			got := reply.FromError(sample.Status().Err(), 0)
			require.Equal(t, sample.Causes(t), replytest.Causes(got))
			assert.Equal(t, sample.Summary != nil, got.Summary != nil)
			// A sample that was shortened between two parts is still well formed.
			if !sample.Shortened {
				assert.Equal(t, !sample.Complete, got.Cut)
			}
		})
	}
}
