package validate_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/rule"
)

func TestEveryRuleOfTheCatalogueHasAConstant(t *testing.T) {
	source, err := os.ReadFile("rules.go")
	require.NoError(t, err)
	var declared, catalogued []string
	for _, constant := range regexp.MustCompile(`Rule(\w+) +Rule = "(.*)"`).FindAllStringSubmatch(string(source), -1) {
		name, id := constant[1], constant[2]
		assert.Equal(t, strings.ReplaceAll(id, "-", ""), strings.ToLower(name))
		declared = append(declared, id)
	}
	for _, r := range rule.All() {
		catalogued = append(catalogued, string(r.ID))
	}
	assert.ElementsMatch(t, catalogued, declared, "rules.go needs one constant for each rule")
}
