package repo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pages returns the manual's text by path.
func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	atRoot, err := filepath.Glob(filepath.Join(root, "*.md"))
	require.NoError(t, err)
	all := map[string]string{}
	for _, path := range append(paths, atRoot...) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		all[path] = string(text)
	}
	return all
}

func blocks(text, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestGoSnippetsCompile(t *testing.T) {
	dir, overlay := t.TempDir(), map[string]string{}
	var packages []string
	for path, text := range pages(t) {
		for i, source := range blocks(text, "go") {
			name := fmt.Sprint(strings.TrimSuffix(filepath.Base(path), ".md"), i)
			file := filepath.Join(dir, name+".go")
			require.NoError(t, os.WriteFile(file, []byte(source), 0o600))
			overlay[filepath.Join(root, "snippets", name, "snippet.go")], packages = file, append(packages, "./snippets/"+name)
		}
	}
	require.Greater(t, len(packages), 1, "one main package alone would be written to disk")
	spec, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), spec, 0o600))
	goCommand(t, append([]string{"build", "-overlay", filepath.Join(dir, "overlay.json")}, packages...)...)
}

// In a console block, each line that starts with "$ " is run and must succeed. The
// lines after it must be in its output, in order; "..." stands for any others.
func TestShownCommandsGiveTheOutputShown(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("no shell")
	}
	home := t.TempDir()
	goCommand(t, "build", "-o", home, "./cmd/tsgate")
	metadata := httptest.NewServer(http.NotFoundHandler())
	defer metadata.Close()

	for path, text := range pages(t) {
		for _, block := range blocks(text, "console") {
			for _, step := range strings.Split("\n"+block, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(strings.ReplaceAll(step, "\\\n", ""), "\n")
				cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
				cmd.Dir, cmd.Env = root, []string{
					"PATH=" + home + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home,
					"GCE_METADATA_HOST=" + metadata.Listener.Addr().String(),
				}
				out, err := cmd.CombinedOutput()
				assert.NoError(t, err, "%s: %s\n%s", path, command, out)
				rest := string(out)
				for line := range strings.Lines(shown) {
					if line = strings.TrimSuffix(line, "\n"); line != "..." {
						var found bool
						if _, rest, found = strings.Cut(rest, line); !assert.True(t, found, "%s: %s\nlacks %q:\n%s", path, command, line, out) {
							break
						}
					}
				}
			}
		}
	}
}

func TestLinksLeadSomewhereAndTheReadmeListsEveryPage(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]+)?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if assert.FileExists(t, target, path); link[2] != "" {
				assert.Contains(t, anchors(all[target]), link[2], "%s links to %s", path, target)
			}
		}
		if name := filepath.Base(path); filepath.Base(filepath.Dir(path)) == "docs" {
			assert.Contains(t, all[filepath.Join(root, "README.md")], "(docs/"+name+")")
		}
	}
}

// anchors returns the fragment that GitHub gives each heading.
func anchors(text string) (found []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(text, -1) {
		words := regexp.MustCompile(`[^a-z0-9 _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		found = append(found, "#"+strings.ReplaceAll(words, " ", "-"))
	}
	return found
}
