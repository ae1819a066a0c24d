// Package spooldir chooses the folder of a relay's spool.
//
// A family of folders belongs to one destination and one --project. Its root is the
// default folder, or that of --spool. A relay that finds the root taken uses a sibling,
// which is a folder inside the root.
package spooldir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultPrefix = "spool"
	siblingPrefix = "sibling-"
)

// A Destination is where a default spool's points go.
type Destination struct {
	// Endpoint is HOST:PORT.
	Endpoint string
	Insecure bool
	// Project is the value of --project. It may be empty.
	Project string
}

var unfitForName = regexp.MustCompile(`[^a-z0-9.]+`)

// Default returns the root of the destination's family, in the user's state folder.
func (d Destination) Default() (string, error) {
	state, err := stateFolder()
	// The words are for people. Only the digest keeps destinations apart.
	words := unfitForName.ReplaceAllString(strings.ToLower(d.Project+" "+d.Endpoint), "-")
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %t %q", d.Endpoint, d.Insecure, d.Project))
	return filepath.Join(state, fmt.Sprintf("%s-%.80s-%x", defaultPrefix, strings.Trim(words, "-"), digest[:6])), err
}

// Shared returns the default folder of earlier releases, which all endpoints and projects shared.
func (d Destination) Shared() (string, error) {
	state, err := stateFolder()
	if d.Insecure {
		return filepath.Join(state, defaultPrefix+"-insecure"), err
	}
	return filepath.Join(state, defaultPrefix), err
}

// Defaults returns every default folder that exists, with its siblings.
func Defaults() (folders []string, err error) {
	state, err := stateFolder()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(state)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), defaultPrefix) && !entry.Type().IsRegular() {
			folders = append(folders, Family(filepath.Join(state, entry.Name()))...)
		}
	}
	return folders, nil
}

// Family returns a root, and then the siblings that exist, in the order of their numbers.
func Family(root string) []string {
	entries, _ := os.ReadDir(root) // opening the root's spool reports what is wrong with it
	var numbers []int
	for _, entry := range entries {
		if digits, ok := strings.CutPrefix(entry.Name(), siblingPrefix); ok && entry.IsDir() {
			if number, err := strconv.Atoi(digits); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	folders := []string{root}
	for _, number := range numbers {
		folders = append(folders, sibling(root, number))
	}
	return folders
}

func sibling(root string, number int) string {
	return filepath.Join(root, siblingPrefix+strconv.Itoa(number))
}

func stateFolder() (string, error) {
	if folder := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(folder) {
		return filepath.Join(folder, "tsgate"), nil
	}
	if runtime.GOOS == "windows" {
		local, err := os.UserCacheDir() // %LocalAppData%
		return filepath.Join(local, "tsgate"), err
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "tsgate"), err
}
