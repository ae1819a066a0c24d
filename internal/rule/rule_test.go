package rule_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestEachRuleIsWhole(t *testing.T) {
	for _, r := range rule.All() {
		assert.Regexp(t, `^[a-z0-9]+(-[a-z0-9]+)*$`, r.ID)
		assert.Equal(t, r, r.ID.Rule(), "declared once")
		assert.NotContains(t, []string{r.Summary, r.Cause, r.Fix, r.Source}, "", r.ID)
		assert.NotEqual(t, codes.OK, r.Code, r.ID)
	}
}

func TestReleasedIDsRemain(t *testing.T) {
	released, err := os.ReadFile(fixture.Testdata("compat", "v1", "rules.txt"))
	require.NoError(t, err)
	var ids []string
	for _, r := range rule.All() {
		ids = append(ids, string(r.ID))
	}
	assert.Subset(t, ids, strings.Fields(string(released)), "a released id is never removed")
}

func TestOpenResourcesAreTheServices23(t *testing.T) {
	open := slices.DeleteFunc(rule.Resources(), func(r rule.Resource) bool { return r.Access != rule.Open })
	assert.Len(t, open, 23)
}
