package transform

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/spelling"
	"github.com/tsgate/tsgate/internal/traffic"
)

const (
	// maxItems bounds each list and map, because aliases let a small file repeat a large one.
	maxItems = 1000
	// maxInterval keeps a point that waits for its turn well within the age that the service takes.
	maxInterval = 12 * time.Hour
)

// An Error is a fault in the transforms.
type Error struct {
	Line int
	// Key is the key whose name or value is wrong.
	Key     string
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s: %s", e.Line, e.Key, e.Message) }

// A field is a key of the file and its value.
type field struct {
	key string
	// line is the key's line.
	line int
	node *yaml.Node
}

func (f field) errorf(format string, args ...any) error {
	return &Error{Line: f.line, Key: f.key, Message: fmt.Sprintf(format, args...)}
}

// part returns an item of the field's value, under the same key.
func (f field) part(node *yaml.Node) field { return field{f.key, node.Line, cmp.Or(node.Alias, node)} }

func (f field) isNull() bool { return f.node.ShortTag() == "!!null" }

// Parse reads the value of the key transforms. The Set is nil if there are no entries. The
// error is an [*Error].
func Parse(node *yaml.Node) (*Set, error) {
	if node == nil || node.IsZero() {
		return nil, nil //nolint:nilnil // a nil Set is valid
	}
	list := field{key: "transforms"}.part(node)
	switch {
	case list.isNull() || list.node.Kind == yaml.SequenceNode && len(list.node.Content) == 0:
		return nil, nil //nolint:nilnil // a nil Set is valid
	case list.node.Kind != yaml.SequenceNode:
		return nil, list.errorf(`expected a list; begin each entry with "- ", as in "- metric: ..."`)
	case len(list.node.Content) > maxItems:
		return nil, list.errorf("there are over %d entries; one regular expression can match many metrics", maxItems)
	}
	set := &Set{}
	for _, item := range list.node.Content {
		e, err := parseEntry(list.part(item))
		if err != nil {
			return nil, err
		}
		set.entries = append(set.entries, e)
	}
	return set, nil
}

var (
	actionKeys = []string{"drop", "without", "by", "gauge", "rename", "promote", "interval", "max_series"}
	entryKeys  = append([]string{"metric", "labels"}, actionKeys...)
	anyMetric  = regexp.MustCompile(`^(?s:.*)$`)
)

func parseEntry(item field) (*entry, error) {
	fields, err := item.fields(`an entry with keys, as in "- metric: ..."`)
	if err != nil {
		return nil, err
	}
	e := &entry{line: item.line, pattern: ".*", metric: anyMetric}
	var actions []field
	for _, f := range fields {
		if err := e.parseField(f); err != nil {
			return nil, err
		}
		if slices.Contains(actionKeys, f.key) {
			actions = append(actions, f)
		}
	}
	if len(actions) == 0 {
		return nil, item.errorf(`the entry does nothing; give it one of %s, with no "-" before that key`, strings.Join(actionKeys, ", "))
	}
	for _, f := range actions {
		if e.drop && f.key != "drop" {
			return nil, f.errorf("the entry drops what it matches, so this has no effect; remove it, or remove drop")
		}
		if f.key == "rename" {
			if e.rename, err = f.template(e.metric); err != nil {
				return nil, err
			}
		}
	}
	return e, nil
}

func (e *entry) parseField(f field) (err error) {
	switch f.key {
	case "metric":
		if e.pattern = f.node.Value; e.pattern == "" && f.node.Kind == yaml.ScalarNode {
			return f.errorf("the value is empty; '.*' matches every metric")
		}
		e.metric, err = f.regexp()
	case "labels":
		e.conditions, err = f.conditions()
	case "drop":
		if f.isNull() || f.node.Decode(&e.drop) != nil {
			return f.errorf("expected true or false; to remove labels, use without")
		}
	case "without", "by":
		if e.removes {
			return f.errorf("an entry has either without or by; remove one")
		}
		e.labels, err = f.names(f.key == "by")
		e.removes, e.keeps, e.found = true, f.key == "by", make([]bool, len(e.labels))
	case "gauge":
		e.merge, err = f.merge()
	case "rename":
		// It is read last, because it refers to the groups of metric.
	case "promote":
		e.promote, err = f.names(false)
	case "interval":
		e.interval, err = f.duration()
	case "max_series":
		if e.maxSeries, err = strconv.Atoi(strings.ReplaceAll(f.node.Value, "_", "")); err != nil || e.maxSeries < 1 {
			return f.errorf("expected a whole number above 0, such as 5000")
		}
	default:
		return &Error{Line: f.line, Key: series.Quote(f.key), Message: "unknown key; " + spelling.Suggest(f.key, entryKeys)}
	}
	return err
}

// fields returns the keys of a map in the order of the file, with those that "<<" merges in.
func (f field) fields(expected string) ([]field, error) {
	if f.node.Kind != yaml.MappingNode {
		return nil, f.errorf("expected %s", expected)
	}
	if len(f.node.Content) > 2*maxItems {
		return nil, f.errorf("there are over %d keys", maxItems)
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(f.node.Content, 2) {
		key := pair[0]
		if first, repeated := lines[key.Value]; repeated {
			return nil, &Error{Line: key.Line, Key: series.Quote(key.Value),
				Message: fmt.Sprintf(`the key is already on line %d; remove one, or begin a new entry with "- "`, first)}
		}
		lines[key.Value] = key.Line
	}
	var values map[string]yaml.Node
	if f.node.Decode(&values) != nil {
		return nil, f.errorf("expected %s", expected)
	}
	var fields []field
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		fields = append(fields, field{key, cmp.Or(lines[key], value.Line), cmp.Or(value.Alias, &value)})
	}
	slices.SortStableFunc(fields, func(a, b field) int { return a.line - b.line })
	return fields, nil
}

// regexp compiles a regular expression that must match the whole of a text.
func (f field) regexp() (*regexp.Regexp, error) {
	if f.node.Kind != yaml.ScalarNode {
		return nil, f.errorf("expected one regular expression, in single quotes; 'a|b' matches either of two")
	}
	// The parentheses that are put around it could hide a fault, so it is first compiled alone.
	re, err := regexp.Compile(f.node.Value)
	if err == nil {
		re, err = regexp.Compile(`^(?s:` + f.node.Value + `)$`)
	}
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, f.errorf(`%s is not a regular expression: %s; write .* for any text, and \ before a special character`,
			series.Quote(f.node.Value), fault.Code)
	}
	return re, err
}

func (f field) conditions() ([]condition, error) {
	fields, err := f.fields("a regular expression for each label, as in {env: 'dev|test'}")
	if err != nil {
		return nil, err
	}
	var conditions []condition
	for _, label := range fields {
		value := field{f.key + ": " + series.Quote(label.key), label.line, label.node}
		if value.isNull() && value.node.Value == "" {
			return nil, value.errorf(`there is no value; put a space after the colon, or write '' to match a missing label`)
		}
		re, err := value.regexp()
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, condition{newLabelName(label.key), re})
	}
	slices.SortFunc(conditions, func(a, b condition) int { return strings.Compare(a.label.written, b.label.written) })
	return conditions, nil
}

// names reads a list of label keys, or a single one.
func (f field) names(mayBeEmpty bool) ([]labelName, error) {
	items := f.node.Content
	if f.node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{f.node}
	}
	if len(items) == 0 && !mayBeEmpty || len(items) > maxItems {
		return nil, f.errorf("expected 1 to %d keys, as in [user_id, session_id]", maxItems)
	}
	var names []labelName
	for _, node := range items {
		item := f.part(node)
		name := item.node.Value
		if item.node.Kind != yaml.ScalarNode || name == "" {
			return nil, item.errorf("expected a list of keys, as in [user_id, session_id]")
		}
		if strings.ContainsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",*|", r) }) {
			return nil, item.errorf("%s is not one key; name each in a list, as in [user_id, session_id]", series.Quote(name))
		}
		names = append(names, newLabelName(name))
	}
	return names, nil
}

func (f field) merge() (traffic.Merge, error) {
	// These are in the order of the constants.
	words := []string{"sum", "min", "max", "mean", "last"}
	if i := slices.Index(words, f.node.Value); i >= 0 {
		return traffic.MergeSum + traffic.Merge(i), nil
	}
	return 0, f.errorf("unknown value %s; %s", series.Quote(f.node.Value), spelling.Suggest(f.node.Value, words))
}

func (f field) duration() (time.Duration, error) {
	d, err := time.ParseDuration(f.node.Value)
	if err != nil || d < time.Second || d > maxInterval {
		return 0, f.errorf("expected a time from 1s to 12h with its unit, such as 60s or 5m")
	}
	return d, nil
}

var groupReference = regexp.MustCompile(`\$(\d+|\{\w+\}|\w*)`)

// template returns the value of rename in the form that regexp expands. In that form $1_total
// would be a group named 1_total, so each reference gets braces.
func (f field) template(metric *regexp.Regexp) (template string, err error) {
	if f.node.Kind != yaml.ScalarNode || !strings.ContainsAny(f.node.Value, "/$") {
		return "", f.errorf("expected a whole metric type, such as workload.googleapis.com/requests")
	}
	template = groupReference.ReplaceAllStringFunc(f.node.Value, func(reference string) string {
		group := strings.Trim(reference, "${}")
		n, notNumber := strconv.Atoi(group)
		if notNumber == nil && n > metric.NumSubexp() || notNumber != nil && metric.SubexpIndex(group) < 0 {
			err = f.errorf("metric has no group %s; put parentheses around the part to keep, and write $1 for the first", reference)
		}
		return "${" + group + "}"
	})
	return template, err
}
