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

func TestEachRuleIsComplete(t *testing.T) {
	for _, r := range rule.All() {
		assert.Regexp(t, `^[a-z0-9]+(-[a-z0-9]+)*$`, r.ID)
		assert.Equal(t, r, r.ID.Rule(), "declared once")
		assert.NotContains(t, []string{r.Summary, r.Cause, r.Fix, r.Source}, "", r.ID)
		assert.NotEqual(t, codes.OK, r.Code, r.ID)
	}
}

func TestReleasedIDsRemain(t *testing.T) {
	var ids []string
	for _, r := range rule.All() {
		ids = append(ids, string(r.ID))
	}
	assert.ElementsMatch(t, fixture.Released(t, "rules.txt"), ids, "add a new id to the newest rules.txt; never remove one")
}

func TestOpenResourcesAreTheServices23(t *testing.T) {
	open := slices.DeleteFunc(rule.Resources(), func(r rule.Resource) bool { return r.Access != rule.Open })
	assert.Len(t, open, 23)
}

func TestClassifyLocation(t *testing.T) {
	for want, locations := range map[rule.LocationClass][]string{
		rule.KnownLocation: {"global", "us-east1", "us-central1-ai1a", "aws:us-east-1", "aws:us-gov-west-1"},
		rule.PlausibleLocation: {
			"mars-north1-a", "u-france-east1", "u-germany-northeast1-a", "us", "ch", "nam4", "nam-eur-asia1", "us-east-1a",
			"us-west-2-lax-1a", "eusc-de-east-1", "aws:eusc-de-east-1", "azure:eastus", "westeurope", "uksouth", "eastus2-1",
		},
		rule.MalformedLocation: {"", "unknown", "local", "east", "noplace-9", "us-central", "us-east1-", "us east1", "aws:", "projects/1/zones/us-east1-b"},
	} {
		for _, location := range locations {
			assert.Equal(t, want, rule.ClassifyLocation(location), location)
		}
	}
}

// The corpus lies beside the tables that were collected from the service.
func serviceTable(t *testing.T, name string) (rows [][]string) {
	t.Helper()
	text, err := os.ReadFile(fixture.Corpus(t, "..", "service", name))
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "#") {
			rows = append(rows, strings.Split(strings.TrimSpace(line), "\t"))
		}
	}
	return rows
}

func TestTablesMatchTheirSources(t *testing.T) {
	access := map[string]rule.Access{"yes": rule.Open, "yes-listed": rule.Open, "unlisted": rule.Unlisted, "no": rule.Closed}
	var want []rule.Resource
	for _, row := range serviceTable(t, "resources.tsv")[1:] {
		want = append(want, rule.Resource{Type: row[0], Access: access[row[2]], Labels: slices.Sorted(strings.SplitSeq(row[1], ","))})
	}
	assert.Equal(t, want, rule.Resources())
	for _, row := range serviceTable(t, "locations.txt") {
		assert.Equal(t, rule.KnownLocation, rule.ClassifyLocation(row[0]), row[0])
	}
}
