package descriptor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/rule"
)

func name(i int) descriptor.Name {
	return descriptor.Name{Project: "p", Type: fmt.Sprint("custom.googleapis.com/m", i)}
}

func message(i int, keys ...string) *metric.MetricDescriptor {
	md := &metric.MetricDescriptor{Type: name(i).Type, MetricKind: metric.MetricDescriptor_GAUGE, ValueType: metric.MetricDescriptor_INT64}
	for _, key := range keys {
		md.Labels = append(md.Labels, &label.LabelDescriptor{Key: key})
	}
	return md
}

func newStore(t *testing.T, options descriptor.Options, listed ...*metric.MetricDescriptor) *descriptor.Store {
	t.Helper()
	set, err := descriptor.NewSet(listed)
	require.NoError(t, err)
	return descriptor.NewStore(set, options)
}

func learn(s *descriptor.Store, i int, now int64, keys ...string) *descriptor.Descriptor {
	return s.Learn(name(i), s.Get(name(i)), descriptor.ShapeOf(message(i, keys...)), now)
}

func TestASetIsUnaffectedByLaterChanges(t *testing.T) {
	first, second := message(0, "b", "a", "b"), message(1, "c")
	first.MonitoredResourceTypes = []string{"global"}
	set, err := descriptor.NewSet([]*metric.MetricDescriptor{first, second, message(1, "d")})
	require.NoError(t, err)
	first.Labels[0].Key, first.MonitoredResourceTypes[0] = "changed", "changed"

	assert.Equal(t, []string{"a", "b"}, set.Get(first.Type).Labels)
	assert.Equal(t, []string{"global"}, set.Get(first.Type).ResourceTypes)
	assert.Equal(t, []string{"c", "d"}, set.Get(second.Type).Labels)
}

func TestEndUndoesDescriptorsAndUsage(t *testing.T) {
	s := newStore(t, descriptor.Options{}, message(0, "a"))
	learned := learn(s, 1, 0)
	s.Begin()
	learn(s, 0, 0, "b")
	learn(s, 1, 0, "b")
	learn(s, 1, 0, "c")
	learn(s, 2, 0)
	require.Equal(t, 3, s.Usage("p").Count(rule.Custom))
	s.End(true)

	assert.Equal(t, []string{"a"}, s.Get(name(0)).Labels)
	assert.Same(t, learned, s.Get(name(1)))
	assert.Nil(t, s.Get(name(2)))
	assert.Equal(t, 2, s.Usage("p").Count(rule.Custom))
	assert.Equal(t, 1, s.Usage("p").CreatedInMinute(0))
}

func TestDeletingAListedDescriptorAffectsOneProject(t *testing.T) {
	s := newStore(t, descriptor.Options{}, message(0))
	generation := s.Get(name(0)).Generation
	require.True(t, s.Delete(name(0)))
	assert.False(t, s.Delete(name(0)))
	assert.Empty(t, s.Messages("p"))
	assert.Len(t, s.Messages("other"), 1)
	assert.Zero(t, s.Usage("p").Count(rule.Custom))
	assert.NotEqual(t, generation, learn(s, 0, 0).Generation)
}

func TestACacheEvictsAndExpires(t *testing.T) {
	s := newStore(t, descriptor.Options{CacheSize: 2, TTL: 10 * time.Microsecond}, message(0, "a"))
	learn(s, 1, 0)
	learn(s, 0, 1, "b")
	learn(s, 2, 5)
	assert.Nil(t, s.Get(name(1)), "evicted")
	assert.Equal(t, []string{"a", "b"}, s.Get(name(0)).Labels)

	s.Expire(12)
	assert.Equal(t, []string{"a"}, s.Get(name(0)).Labels, "the listed descriptor applies again")
	assert.NotNil(t, s.Get(name(2)))
}
