package filter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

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
func (p *parser) value(f field) (func(string) bool, error) {
	t := p.peek()
	if _, err := strconv.ParseInt(t, 10, 64); err == nil || t == "true" || t == "false" {
		p.take(t)
		return func(value string) bool { return value == t }, nil
	}
	if decimal.MatchString(t) {
		return p.number(func(order int) bool { return order == 0 })
	}
	if len(p.tokens) > 1 && p.tokens[1] == "(" && word.MatchString(t) {
		p.tokens = p.tokens[2:]
		return p.call(f, t)
	}
	want, err := p.string()
	p.name(f, want)
	return func(value string) bool { return value == want }, err
}

// name notes the metric types that the filter spells out.
func (p *parser) name(f field, values ...string) {
	if f.selector == MetricType {
		p.metricTypes = append(p.metricTypes, values...)
	}
}

var decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// number reads a number. Its test passes a value that is a number too, if accept takes
// the result of comparing the two.
func (p *parser) number(accept func(order int) bool) (func(string) bool, error) {
	t := p.peek()
	want, err := strconv.ParseFloat(t, 64)
	if err != nil || !decimal.MatchString(t) {
		return nil, p.expected("a number")
	}
	p.take(t)
	return func(value string) bool {
		got, err := strconv.ParseFloat(value, 64)
		return err == nil && decimal.MatchString(value) && accept(cmp.Compare(got, want))
	}, nil
}

const regexFunction = "monitoring.regex.full_match"

// call reads a function's arguments and closing parenthesis.
func (p *parser) call(f field, name string) (func(string) bool, error) {
	var args []string
	ignoreCase, read := false, p.string
	if name == regexFunction {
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
		p.name(f, args...)
		return func(value string) bool { return slices.Contains(args, value) }, nil
	}
	if len(args) > 1 {
		return nil, fmt.Errorf("%s takes one string", name)
	}
	return p.function(name, args[0], ignoreCase)
}

func (p *parser) function(name, arg string, ignoreCase bool) (func(string) bool, error) {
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
	case regexFunction:
		return p.fullMatch(arg)
	}
	return nil, fmt.Errorf("there is no function %s", name)
}
