package payload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func writeFile(t *testing.T, path, content string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestExpand(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"in/b.JSON", "in/a/c.txtpb.gz", "in/notes.md", "in/.git/d.json", "in/._b.json", "docs/notes.md"} {
		writeFile(t, name, "")
	}
	sources, err := Expand([]string{"in", "-", "docs/notes.md"}, strings.NewReader(""))
	require.NoError(t, err)
	var names []string
	for _, s := range sources {
		names = append(names, filepath.ToSlash(s.Name))
	}
	assert.Equal(t, []string{"in/a/c.txtpb.gz", "in/b.JSON", StdinName, "docs/notes.md"}, names)

	_, err = Expand([]string{"docs"}, nil)
	assert.ErrorContains(t, err, "no payloads in docs")
	_, err = Expand([]string{"absent"}, nil)
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = Expand([]string{"-", "-"}, nil)
	assert.ErrorContains(t, err, "twice")
}

func TestReadDescriptors(t *testing.T) {
	const a, b = `{"type":"a","metricKind":"GAUGE"}`, `{"type":"b","metric_kind":1}`
	for content, name := range map[string]string{
		a + "\n" + b:                       "d.json",
		"\ufeff" + "[" + a + "," + b + "]": "d.json",
		string(gzipped(t, []byte(a+b))):    "d.json.gz",
		`{"metricDescriptors":[` + a + `,` + b + `],"nextPageToken":"t"} {}`:                                         "d.json",
		`[{"name":"p","metricDescriptor":` + a + `},{"metric_descriptor":` + b + `}]`:                                "d.json",
		`{"type":"a","new":{"x":1},"labels":[{"key":"k","since":2}],"metadata":{"samplePeriod":"1s","tier":[]}}` + b: "d.json",
		`metric_descriptors { type: "a" } metric_descriptors { type: "b" }`:                                          "d.txtpb",
		"\x0a\x03\x42\x01a\x0a\x03\x42\x01b":                                                                         "d.binpb",
	} {
		found, err := ReadDescriptors(writeFile(t, filepath.Join(t.TempDir(), name), content))
		require.NoError(t, err, content)
		require.Len(t, found.Descriptors, 2, content)
		assert.Equal(t, []string{"a", "b"}, []string{found.Descriptors[0].Type, found.Descriptors[1].Type})
	}

	found, err := ReadDescriptors(fixture.Testdata("forms", "otel-go-fixture.json"))
	require.NoError(t, err)
	require.Len(t, found.Descriptors, 2)
	assert.Equal(t, "kind", found.Descriptors[1].Labels[0].Key)

	for content, want := range map[string]string{
		"":                                     "holds no metric descriptor",
		a + "\n{,":                             "line 2, column 2: malformed JSON",
		a + `{"typ":"b"}`:                      `descriptor 1: unknown field "typ"`,
		`{"type":"a","lables":[]}`:             `unknown field "lables"; did you mean "labels"?`,
		`{"type":"a","labels":[{"keys":"k"}]}`: `unknown field "keys"; did you mean "key"?`,
		`{"type":"a","new":1,"metricKind":"METER"}`: `METER`,
		"{\"type\":\"a\",\n}":                       "line 1, column 12: malformed JSON: invalid character '}' at start of string (expecting '\"'); JSON allows no trailing comma",
		`{"unit":"s"}`:                              "descriptor 0 has no type",
		`[1]`:                                       "descriptor 0: expected an object",
		`[[[[[[` + a + `]]]]]]`:                     "descriptor 0: expected an object",
	} {
		_, err := ReadDescriptors(writeFile(t, filepath.Join(t.TempDir(), "d.json"), content))
		assert.ErrorContains(t, err, want)
	}
}
