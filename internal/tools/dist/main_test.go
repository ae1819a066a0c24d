package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinksWorkInsideAnArchive(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, copyManual(dir, filepath.Join("..", "..", "..")))

	link, checked := regexp.MustCompile(`\]\(([^):#]+)[)#]`), 0
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		text, err := os.ReadFile(path)
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			assert.FileExists(t, filepath.Join(filepath.Dir(path), match[1]), "linked from %s", filepath.Base(path))
			checked++
		}
		return err
	}))
	assert.NotZero(t, checked)
}
