package repo

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/fixture"
)

const module = "github.com/tsgate/tsgate/"

var root = fixture.Testdata("..")

// goCommand runs the go command at the repository's root, and returns its lines.
func goCommand(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// A package imports only from the layers before its own.
var layers = [][]string{
	{"internal/rule", "internal/lru"},
	{"internal/series", "internal/reply"},
	{"internal/check"},
	{"validate", "internal/repair"},
	{"internal/intake"},
	{"batch", "ratelimit"},
	{"internal/spool", "internal/filter", "internal/rest", "internal/page", "internal/record"},
	{"internal/store"},
	{"writer", "emulator"},
	{"internal/terminal", "internal/payload", "internal/child"},
	{"internal/report", "internal/ruledoc", "internal/stats", "internal/explain", "internal/pipeline"},
	{"internal/lint"},
	{"cmd/tsgate"},
	// Nothing but tests imports these.
	{"internal/fixture"},
	{"internal/reply/replytest", "internal/dist", "internal/repo"},
}

func layerOf(path string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, strings.TrimPrefix(path, module)) })
}

func TestImportsGoOneWay(t *testing.T) {
	for _, line := range goCommand(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		assert.GreaterOrEqual(t, layerOf(paths[0]), 0, "%s needs a layer", paths[0])
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, module) {
				assert.Less(t, layerOf(imported), layerOf(paths[0]), "%s imports %s", paths[0], imported)
			}
		}
	}
}

func TestLibraryLinksNoneOfTheCommandLine(t *testing.T) {
	modules := func(packages ...string) []string {
		return goCommand(t, append([]string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, packages...)...)
	}
	// Beyond what Google's client brings anyway.
	allowed := append(modules("cloud.google.com/go/monitoring/apiv3/v2"), strings.TrimSuffix(module, "/"), "github.com/zeebo/xxh3", "github.com/klauspost/cpuid/v2")
	assert.Subset(t, allowed, modules("./validate", "./batch", "./ratelimit"))
	assert.Subset(t, append(allowed, "go.etcd.io/bbolt"), modules("./writer"))
}

func TestModuleHasNoReplace(t *testing.T) {
	assert.Equal(t, []string{""}, goCommand(t, "list", "-deps", "-f", "{{with .Module}}{{with .Replace}}{{.Path}}{{end}}{{end}}", "./..."))
}
