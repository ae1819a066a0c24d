package filter

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Bounds on a filter. The service documents none. The length has room for a one_of with
// 100 label values of the greatest length.
const (
	MaxLength = 250_000
	maxDepth  = 64
)

// Parse reads a filter. The empty filter selects everything.
//
//	filter = any { ["AND"] any }
//	any    = term { "OR" term }
//	term   = "NOT" term | "(" filter ")" | field ("=" | "!=" | ":") value
//	       | field ("<" | "<=" | ">" | ">=") number
//
// As in the service, OR binds tighter than AND.
//
// The filter serves one call. Once ctx ends, a slow match stops early with any result.
func Parse(ctx context.Context, text string) (*Filter, error) {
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
	p := parser{ctx: ctx, tokens: tokens}
	root, err := p.filter()
	if err != nil {
		return nil, err
	}
	if len(p.tokens) > 0 {
		return nil, p.expected("the end of the filter")
	}
	return &Filter{root: root, selectors: p.selectors, metricTypes: p.metricTypes}, nil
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
	ctx              context.Context
	tokens           []string
	selectors        []Selector
	metricTypes      []string
	depth, regexSize int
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
		test, err := p.value(f)
		want := operator == "="
		return f.satisfies(func(value string, _ bool) bool { return test(value) == want }), err
	case p.take("<") || p.take("<=") || p.take(">") || p.take(">="):
		if strings.HasPrefix(p.peek(), `"`) {
			return nil, &UnsupportedError{"the filter operator " + operator + " with a string"}
		}
		test, err := p.number(func(order int) bool {
			return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && strings.HasSuffix(operator, "=")
		})
		return f.satisfies(func(value string, _ bool) bool { return test(value) }), err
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
