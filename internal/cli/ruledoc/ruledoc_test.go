package ruledoc

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/rule"
)

var update = flag.Bool("update", false, "rewrite docs/rules.md")

func TestPageIsCurrent(t *testing.T) {
	path := filepath.Join("..", "..", "..", "docs", "rules.md")
	var want bytes.Buffer
	require.NoError(t, WritePage(&want))
	if *update {
		require.NoError(t, os.WriteFile(path, want.Bytes(), 0o644))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want.String(), string(got), "docs/rules.md is stale: run `go test ./internal/cli/ruledoc -update`")
}

func TestPageHasEveryLimit(t *testing.T) {
	var want, got []string
	for field := range reflect.TypeFor[rule.Limits]().Fields() {
		want = append(want, field.Name)
	}
	for _, l := range limits() {
		got = append(got, l.Field)
	}
	assert.ElementsMatch(t, want, got)
}

func TestListHasEveryRule(t *testing.T) {
	list := List()
	for _, r := range rule.All() {
		assert.Contains(t, list, "\n  "+string(r.ID)+" ")
	}
}

func TestFind(t *testing.T) {
	id, err := Find("point-past")
	require.NoError(t, err)
	assert.Equal(t, rule.PointPast, id)

	for text, want := range map[string]string{
		"piont-past":       "did you mean point-past?",
		"LABEL_KEY_FORMAT": "did you mean label-key-format?",
		"duplicate":        "did you mean series-duplicate?",
		"label-key":        "did you mean label-key-format or label-key-length?",
		"kangaroo":         "`tsgate rules` lists them",
		"":                 "`tsgate rules` lists them",
	} {
		_, err := Find(text)
		assert.ErrorContains(t, err, want)
	}
}
