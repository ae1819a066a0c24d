package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A listValue shows each use of a flag.
type listValue struct {
	kind string
	uses []string
}

func (l *listValue) Type() string          { return l.kind }
func (l *listValue) String() string        { return strings.Join(l.uses, "|") }
func (l *listValue) Set(text string) error { l.uses = append(l.uses, text); return nil }

func newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, name := range []string{"project", "spool", "endpoint", "token-file"} {
		flags.String(name, "", "")
	}
	for _, name := range []string{"dry-run", "no-spool", "yes"} {
		flags.Bool(name, false, "")
	}
	flags.Duration("timeout", 0, "")
	flags.Var(&listValue{kind: "IDS"}, "allow-project", "")
	flags.Var(&listValue{kind: "KEY=VALUE"}, "resource", "")
	return flags
}

func load(t *testing.T, text string) (*File, error) {
	path := filepath.Join(t.TempDir(), "tsgate.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path, func() []*pflag.FlagSet { return []*pflag.FlagSet{newFlags()} })
}

// configured returns the flags that end up set.
func configured(t *testing.T, text string, args ...string) map[string]string {
	file, err := load(t, text)
	require.NoError(t, err)
	flags := newFlags()
	require.NoError(t, flags.Parse(args))
	require.NoError(t, FromEnvironment(flags))
	require.NoError(t, file.Apply(flags))
	values := map[string]string{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			values[flag.Name] = flag.Value.String()
		}
	})
	return values
}

func TestFilesAsUsersWriteThem(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"":                     {},
		"# nothing yet\n---\n": {},
		"transforms:\n":        {},
		"\uFEFFproject: p\r\n": {"project": "p"},
		"\xff\xfes\x00p\x00o\x00o\x00l\x00:\x00 \x00s\x00": {"spool": "s"},
		"---\nproject: 0123 # a number\n---\n":             {"project": "0123"},
		"project: no\ndry-run: yes":                        {"project": "no", "dry-run": "true"},
		`dry-run: "false"`:                                 {"dry-run": "false"},
		"allow-project: a,b":                               {"allow-project": "a,b"},
		"project: &p a\nallow-project: [*p, b]":            {"project": "a", "allow-project": "a|b"},
		"resource:\n  a.b: c\n  d: 1":                      {"resource": "a.b=c|d=1"},
		"resource: [a=b, c=d]":                             {"resource": "a=b|c=d"},
	} {
		assert.Equal(t, want, configured(t, text), text)
	}
}

func TestAWrongFileGetsItsLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"transforms:\n- metric: a\n  withuot: [b]": `line 3: "withuot": unknown key; did you mean "without"?`,
		"project: p\nprojcet: q":                   `line 2: unknown key "projcet"; did you mean project?`,
		"--Token_File: t":                          `line 1: unknown key "--Token_File"; did you mean token-file?`,
		"transform: []":                            `line 1: unknown key "transform"; did you mean transforms?`,
		"exporters: {}":                            `line 1: unknown key "exporters"; a key is transforms, or a flag's name`,
		"project: p\n\nproject: q":                 "line 3: project is already set on line 1",
		"transforms: []\ntransforms: []":           "line 2: transforms is already set on line 1",
		"token-file:":                              "line 1: token-file: there is no value",
		"dry-run:":                                 "line 1: dry-run: there is no value",
		"project: [a, b]":                          "line 1: project: want one value",
		"allow-project: [[a]]":                     "line 1: allow-project: want one value",
		"timeout: 90":                              `line 1: timeout: want a duration with its unit, such as 90s or 5m, not "90"`,
		"dry-run: ture":                            `line 1: dry-run: want true or false, not "ture"`,
		"yes: true":                                "line 1: yes cannot be set in a file",
		"project=p":                                "line 1: want lines of KEY: VALUE",
		"project: p\n---\nspool: s":                "line 2: a second document starts",
		"resource:\n\ta: b":                        "line 2: found character that cannot start any token; the file must be YAML, indented with spaces",
		strings.Repeat("#", maxFileBytes+1):        "is over 1 MiB",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, want)
	}
}

func TestAFlagOverridesOneThatItCannotBeSetWith(t *testing.T) {
	assert.Equal(t, map[string]string{"no-spool": "true"}, configured(t, "spool: s", "--no-spool"))
	assert.Equal(t, map[string]string{"dry-run": "false", "endpoint": "e"}, configured(t, "endpoint: e", "--dry-run=false"))
	assert.Equal(t, map[string]string{"dry-run": "true", "endpoint": "e"}, configured(t, "dry-run: true", "--endpoint=e"))
	t.Setenv("TSGATE_DRY_RUN", "1")
	assert.Equal(t, map[string]string{"dry-run": "true"}, configured(t, "endpoint: e"))
}

func TestTheEnvironmentConfirmsNothing(t *testing.T) {
	t.Setenv("TSGATE_YES", "true")
	assert.Empty(t, configured(t, ""))
}

func TestReloadNamesTheFlagsThatChanged(t *testing.T) {
	file, err := load(t, "project: p\nspool: s\ntimeout: 1s")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file.path, []byte("transforms: []\ntimeout: 1s\nproject: q\nendpoint: e"), 0o600))
	_, changed, err := file.Reload()
	require.NoError(t, err)
	assert.Equal(t, []string{"endpoint", "project", "spool"}, changed)
}
