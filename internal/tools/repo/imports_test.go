package repo

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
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

// layers lists the folders from the bottom up. A package imports only from its own
// folder and from the layers before it.
var layers = [][]string{
	{"internal/rule", "internal/lru", "internal/wire"},
	{"internal/series"},
	{"internal/reply", "internal/descriptor", "internal/state", "internal/spelling"},
	{"internal/check"},
	{"validate", "internal/prepare"},
	{"internal/commit", "internal/spool", "internal/traffic"},
	{"internal/pipeline", "internal/otlp", "internal/prometheus"},
	{"batch", "ratelimit", "internal/payload"},
	{"internal/server"},
	{"writer", "emulator", "internal/input"},
	{"internal/sender"},
	{"otelexporter", "internal/relay"},
	{"internal/cli"},
	{"cmd"},
	// Only tests and make use these.
	{"internal/testutil", "internal/tools"},
}

// folderOf returns the listed folder that holds a package, and its layer or -1.
func folderOf(path string) (folder string, layer int) {
	for layer, folders := range layers {
		for _, folder := range folders {
			if strings.HasPrefix(path+"/", module+folder+"/") {
				return folder, layer
			}
		}
	}
	return path, -1
}

func TestImportsGoOneWay(t *testing.T) {
	for _, line := range goCommand(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		folder, layer := folderOf(paths[0])
		assert.GreaterOrEqual(t, layer, 0, "%s needs a layer", paths[0])
		for _, imported := range paths[1:] {
			if other, otherLayer := folderOf(imported); strings.HasPrefix(imported, module) && other != folder {
				assert.Less(t, otherLayer, layer, "%s imports %s", paths[0], imported)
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
	assert.Subset(t, append(allowed, "github.com/klauspost/compress"), modules("./writer"))
}

func TestWriterLinksNoOTLPPackage(t *testing.T) {
	linksOTLP := func(path string) bool {
		return slices.ContainsFunc(goCommand(t, "list", "-deps", path), func(dep string) bool { return strings.Contains(dep, "otlp") })
	}
	assert.False(t, linksOTLP("./writer"))
	assert.True(t, linksOTLP("./otelexporter"))
}

func TestPublicPackagesLinkNothingOfPrometheus(t *testing.T) {
	for _, dep := range goCommand(t, "list", "-deps", "./validate", "./batch", "./ratelimit", "./writer", "./otelexporter", "./emulator") {
		// The OTLP mappings use Prometheus' translator of names.
		if dep != "github.com/prometheus/otlptranslator" {
			assert.NotContains(t, dep, "prometheus")
		}
	}
}

func TestModuleHasNoReplace(t *testing.T) {
	assert.Equal(t, []string{""}, goCommand(t, "list", "-deps", "-f", "{{with .Module}}{{with .Replace}}{{.Path}}{{end}}{{end}}", "./..."))
}
