package filter

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Bounds on a filter. The length is the service's.
const (
	MaxLength = 2048
	maxDepth  = 64
)

// Parse reads a filter. The empty filter selects everything.
//
//	filter = any { ["AND"] any }
//	any    = term { "OR" term }
//	term   = "NOT" term | "(" filter ")" | field ("=" | "!=" | ":") value
//
// As in the service, OR binds tighter than AND.
func Parse(text string) (*Filter, error) {
	if n := utf8.RuneCountInString(text); n > MaxLength {
		return nil, fmt.Errorf("the filter has %d characters, and the limit is %d", n, MaxLength)
	}
	tokens, err := scan(text)
	if err != nil {
		return nil, err
	}
	if len(tokens) == 0 {
		return &Filter{root: allOf(nil)}, nil
	}
	p := parser{tokens: tokens}
	root, err := p.filter()
	if err != nil {
		return nil, err
	}
	if len(p.tokens) > 0 {
		return nil, p.expected("the end of the filter")
	}
	return &Filter{root: root, selectors: p.selectors}, nil
}

// A token is a quoted string, with its quotes, or a word, or punctuation.
var token = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|[\pL\pN_.+-]+|[!<>]=|[=:<>(),])`)

func scan(text string) ([]string, error) {
	var tokens []string
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		t := token.FindString(text)
		if t == "" {
			if text[0] == '"' {
				return nil, errors.New("a string has no closing quote")
			}
			r, _ := utf8.DecodeRuneInString(text)
			return nil, fmt.Errorf("unexpected %q; strings go in double quotes", r)
		}
		tokens, text = append(tokens, t), text[len(t):]
	}
	return tokens, nil
}

type parser struct {
	tokens    []string
	selectors []Selector
	depth     int
}

// peek returns "" at the end.
func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) take(t string) bool {
	if len(p.tokens) == 0 || p.tokens[0] != t {
		return false
	}
	p.tokens = p.tokens[1:]
	return true
}

func (p *parser) expected(what string) error {
	if len(p.tokens) == 0 {
		return fmt.Errorf("expected %s, but the filter ends", what)
	}
	return fmt.Errorf("expected %s, but found %s", what, p.peek())
}

func (p *parser) filter() (node, error) {
	var all []node
	for {
		var alternatives []node
		for more := true; more; more = p.take("OR") {
			n, err := p.term()
			if err != nil {
				return nil, err
			}
			alternatives = append(alternatives, n)
		}
		all = append(all, anyOf(alternatives))
		if !p.take("AND") && (p.peek() == "" || p.peek() == ")") {
			return allOf(all), nil
		}
	}
}

func (p *parser) term() (node, error) {
	if p.depth++; p.depth > maxDepth {
		return nil, fmt.Errorf("the filter is nested more than %d deep", maxDepth)
	}
	defer func() { p.depth-- }()
	switch {
	case p.take("NOT"):
		n, err := p.term()
		return not(n), err
	case p.take("("):
		n, err := p.filter()
		if err == nil && !p.take(")") {
			err = p.expected("a closing parenthesis")
		}
		return n, err
	}
	return p.comparison()
}

func (p *parser) comparison() (node, error) {
	f, err := p.field()
	if err != nil {
		return nil, err
	}
	operator := p.peek()
	switch {
	case p.take(":"):
		return p.has(f)
	case f.isLabels() && f.key == "":
		return nil, fmt.Errorf("%s needs a key, as in %[1]s.zone", f.selector)
	case p.take("=") || p.take("!="):
		test, err := p.value()
		want := operator == "="
		return f.satisfies(func(value string, _ bool) bool { return test(value) == want }), err
	case p.take("<") || p.take("<=") || p.take(">") || p.take(">="):
		return nil, &UnsupportedError{"the filter operator " + operator}
	}
	return nil, p.expected("=, != or :")
}

// has reads what follows a colon: a key of a label set, or else a substring.
func (p *parser) has(f field) (node, error) {
	if f.isLabels() && f.key == "" {
		var err error
		if f.key = p.peek(); !word.MatchString(f.key) || !p.take(f.key) {
			f.key, err = p.string()
		}
		return f.satisfies(func(_ string, present bool) bool { return present }), err
	}
	part, err := p.string()
	return f.satisfies(func(value string, _ bool) bool { return strings.Contains(value, part) }), err
}

var (
	word      = regexp.MustCompile(`^[\pL_]`)
	labelPath = regexp.MustCompile(`^(metric|resource)\.labels?(?:(\.)(.*))?$`)
)

func (p *parser) field() (field, error) {
	name := p.peek()
	f := field{selector: Selector(name)}
	match := labelPath.FindStringSubmatch(name)
	switch {
	case match != nil:
		f = field{Selector(match[1] + ".labels"), match[3]}
	case name == "group.id" || strings.HasPrefix(name, "metadata."):
		return f, &UnsupportedError{"the filter selector " + name}
	case strings.HasPrefix(name, "select_"):
		return f, &UnsupportedError{"the time-series selector " + name}
	case f.selector != Project && f.selector != MetricType && f.selector != ResourceType:
		return f, p.expected("project, metric.type, metric.labels.KEY, resource.type or resource.labels.KEY, in lower case")
	}
	p.take(name)
	if !slices.Contains(p.selectors, f.selector) {
		p.selectors = append(p.selectors, f.selector)
	}
	var err error
	if match != nil && match[2] != "" && f.key == "" {
		f.key, err = p.string() // metric.labels."key"
	}
	return f, err
}

var unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\t`, "\t")

// knownEscapes matches a text up to its first escape that unescape lacks.
var knownEscapes = regexp.MustCompile(`^(?:[^\\]|\\[\\"nt])*`)

// string refuses to guess at an escape, which would match nothing and look like no data.
func (p *parser) string() (string, error) {
	t := p.peek()
	if rest := t[len(knownEscapes.FindString(t)):]; strings.HasPrefix(t, `"`) && rest != "" {
		return "", &UnsupportedError{fmt.Sprintf("the escape %.2s in a filter", rest)}
	}
	return p.pattern()
}

// pattern reads a string, and leaves the escapes of a regular expression as they are.
func (p *parser) pattern() (string, error) {
	t := p.peek()
	if !strings.HasPrefix(t, `"`) {
		return "", p.expected("a string in double quotes")
	}
	p.take(t)
	return unescape.Replace(t[1 : len(t)-1]), nil
}

// value reads the right side of an equality.
func (p *parser) value() (func(string) bool, error) {
	t := p.peek()
	if _, err := strconv.ParseInt(t, 10, 64); err == nil || t == "true" || t == "false" {
		p.take(t)
		return func(value string) bool { return value == t }, nil
	}
	if len(p.tokens) > 1 && p.tokens[1] == "(" && word.MatchString(t) {
		p.tokens = p.tokens[2:]
		return p.call(t)
	}
	want, err := p.string()
	return func(value string) bool { return value == want }, err
}

const fullMatch = "monitoring.regex.full_match"

// call reads a function's arguments and closing parenthesis.
func (p *parser) call(name string) (func(string) bool, error) {
	var args []string
	ignoreCase, read := false, p.string
	if name == fullMatch {
		read = p.pattern
	}
	for more := true; more; more = p.take(",") {
		if name == "has_substring" && len(args) == 1 {
			if ignoreCase = p.take("true"); ignoreCase || p.take("false") {
				break
			}
		}
		arg, err := read()
		if err != nil {
			return nil, err
		}
		args = append(args, arg)
	}
	if !p.take(")") {
		return nil, p.expected("a closing parenthesis")
	}
	if name == "one_of" {
		return func(value string) bool { return slices.Contains(args, value) }, nil
	}
	if len(args) > 1 {
		return nil, fmt.Errorf("%s takes one string", name)
	}
	return function(name, args[0], ignoreCase)
}

func function(name, arg string, ignoreCase bool) (func(string) bool, error) {
	switch name {
	case "starts_with":
		return func(value string) bool { return strings.HasPrefix(value, arg) }, nil
	case "ends_with":
		return func(value string) bool { return strings.HasSuffix(value, arg) }, nil
	case "has_substring":
		if ignoreCase {
			return func(value string) bool { return strings.Contains(strings.ToLower(value), strings.ToLower(arg)) }, nil
		}
		return func(value string) bool { return strings.Contains(value, arg) }, nil
	case fullMatch:
		re, err := regexp.Compile(arg)
		if err != nil {
			return nil, err
		}
		re.Longest()
		return func(value string) bool { return slices.Equal(re.FindStringIndex(value), []int{0, len(value)}) }, nil
	}
	return nil, fmt.Errorf("there is no function %s", name)
}
