package serve

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tsgate/tsgate/internal/relay"
)

// readTokens reads --token-file and --status-token-file. It never puts a token in an error.
func (o *Options) readTokens() (t relay.Tokens, err error) {
	if t.Write, err = readTokenFile(o.TokenFile); err != nil {
		return t, fmt.Errorf("--token-file: %w", err)
	}
	if t.Status, err = readTokenFile(o.StatusTokenFile); err != nil {
		return t, fmt.Errorf("--status-token-file: %w", err)
	}
	if slices.ContainsFunc(t.Status, func(token string) bool { return slices.Contains(t.Write, token) }) {
		return t, fmt.Errorf("--status-token-file: a token of %s is also in %s, so it could write", o.StatusTokenFile, o.TokenFile)
	}
	return t, nil
}

func readTokenFile(path string) (tokens []string, err error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// Windows tools save text with a byte order mark, and some as UTF-16.
	if content, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content); err != nil {
		return nil, err
	}
	for i, line := range strings.Split(string(content), "\n") {
		switch token := strings.TrimSpace(line); {
		case token == "" || token[0] == '#':
		case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
			return nil, fmt.Errorf("%s: line %d: want one token of printable ASCII with no spaces, such as the output of `openssl rand -hex 32`", path, i+1)
		default:
			tokens = append(tokens, token)
		}
	}
	if len(tokens) == 0 {
		return nil, fmt.Errorf("%s is empty, or has only comments", path)
	}
	return tokens, nil
}
