package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/spelling"
)

const (
	transformsKey = "transforms"
	// maxFileBytes is what a Kubernetes ConfigMap can hold.
	maxFileBytes = 1 << 20
)

// Commands returns the flags of every command, new and unset each time.
type Commands func() []*pflag.FlagSet

// A File is a configuration that has been read and checked. The zero File sets nothing.
type File struct {
	// Transforms is nil if the file has none. It may be given to one pipeline.
	Transforms *transform.Set

	path     string
	commands Commands
	settings map[string]setting
}

// A setting is one flag's entry. Each value is one use of the flag.
type setting struct {
	line   int
	values []string
}

// Load reads a file. One file may serve all the commands, so a key must be a flag of any
// one of them, with a value that the flag takes. An error has the line and the key.
func Load(path string, commands Commands) (*File, error) {
	f := &File{path: path, commands: commands, settings: map[string]setting{}}
	text, err := readAtMost(path, maxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", Flag, err)
	}
	if err := f.parse(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Reload reads the file again. It also returns the flags whose entries differ from f's.
func (f *File) Reload() (_ *File, changed []string, err error) {
	if f.path == "" {
		return f, nil, nil
	}
	now, err := Load(f.path, f.commands)
	if err != nil {
		return nil, nil, err
	}
	either := maps.Clone(f.settings)
	maps.Copy(either, now.settings)
	for _, key := range slices.Sorted(maps.Keys(either)) {
		if !slices.Equal(f.settings[key].values, now.settings[key].values) {
			changed = append(changed, key)
		}
	}
	return now, changed, nil
}

// Apply gives each flag that has not been set the file's value.
func (f *File) Apply(flags *pflag.FlagSet) error {
	for _, flag := range unset(flags) {
		s := f.settings[flag.Name]
		if err := s.apply(flag); err != nil {
			return fmt.Errorf("%s: line %d: %s: %w", f.path, s.line, flag.Name, err)
		}
	}
	return nil
}

func (s setting) apply(flag *pflag.Flag) error {
	for _, value := range s.values {
		if err := set(flag, value); err != nil {
			return err
		}
	}
	return nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is over %d MiB", path, limit>>20)
	}
	return text, err
}

func (f *File) parse(text []byte) error {
	root, err := onlyDocument(text)
	if err != nil || root == nil {
		return err
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: want lines of KEY: VALUE, such as project: my-project", root.Line)
	}
	flags := map[string][]*pflag.Flag{}
	for _, command := range f.commands() {
		command.VisitAll(func(flag *pflag.Flag) { flags[flag.Name] = append(flags[flag.Name], flag) })
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(root.Content, 2) {
		key, line, value := resolve(pair[0]).Value, pair[0].Line, resolve(pair[1])
		switch {
		case lines[key] > 0:
			return fmt.Errorf("line %d: %s is already set on line %d", line, key, lines[key])
		case key == transformsKey:
			if f.Transforms, err = transform.Parse(value); err != nil {
				return err
			}
		case key == Flag || commandLineOnly[key]:
			return fmt.Errorf("line %d: %s cannot be set in a file; give --%[2]s on the command line", line, key)
		case flags[key] == nil:
			return fmt.Errorf("line %d: unknown key %q; %s", line, key, suggest(key, slices.Sorted(maps.Keys(flags))))
		default:
			if f.settings[key], err = newSetting(line, value, flags[key]); err != nil {
				return fmt.Errorf("line %d: %s: %w", line, key, err)
			}
		}
		lines[key] = line
	}
	return nil
}

// onlyDocument returns nil for a file that has only comments.
func onlyDocument(text []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%s; the file must be YAML, indented with spaces", strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document starts; remove the ---", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// newSetting returns the first flag's reading of a value that it takes. Commands may give one
// name to flags that take different values.
func newSetting(line int, value *yaml.Node, flags []*pflag.Flag) (_ setting, first error) {
	for _, flag := range flags {
		values, err := valuesOf(value, flag.Value.Type())
		if err == nil {
			err = setting{line, values}.apply(flag)
		}
		if err == nil {
			return setting{line, values}, nil
		}
		first = cmp.Or(first, err)
	}
	return setting{}, first
}

// valuesOf returns a node as the text of one or more uses of a flag of the given type.
func valuesOf(node *yaml.Node, flagType string) (values []string, err error) {
	takesPairs := flagType == "KEY=VALUE"
	takesList := takesPairs || flagType == "IDS" || flagType == "stringArray"
	switch {
	case node.Kind == yaml.SequenceNode && takesList, node.Kind == yaml.MappingNode && takesPairs:
		for _, item := range node.Content {
			value, err := textOf(resolve(item))
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
		if node.Kind == yaml.MappingNode {
			return joinPairs(values), nil
		}
		if len(values) == 0 && flagType == "IDS" {
			values = []string{""} // an empty list of projects must not mean all of them
		}
		return values, nil
	case flagType == "bool" && !isNull(node):
		// YAML also has yes, no, on and off.
		if on := false; node.Decode(&on) == nil {
			return []string{strconv.FormatBool(on)}, nil
		}
	}
	value, err := textOf(node)
	return []string{value}, err
}

func joinPairs(items []string) (pairs []string) {
	for pair := range slices.Chunk(items, 2) {
		pairs = append(pairs, pair[0]+"="+pair[1])
	}
	return pairs
}

func textOf(node *yaml.Node) (string, error) {
	switch {
	case isNull(node):
		return "", errors.New("there is no value; give one, or remove the line")
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("want one value, not a list or a mapping")
	}
	return node.Value, nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// suggest names the key that is nearest to an unknown one.
func suggest(key string, flags []string) string {
	nearest := spelling.NearMiss(strings.TrimLeft(key, "-"), append(flags, transformsKey))
	if nearest == "" {
		return "a key is " + transformsKey + ", or a flag's name with no dashes before it"
	}
	return "did you mean " + nearest + "?"
}
