package emulator

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// ParseFault reads a fault's text form, which `tsgate emulate --fault` and the
// HTTP route take: words and key=value pairs, separated by commas.
//
//	unavailable,every=5
//	request-quota,for=2s,retry-after=1s
//	internal,fraction=0.1,over-name
//	latency=20s,after-commit,count=1
//
// A word is a rule id, a gRPC code, hang, drop, after-commit, over-name or
// no-summary. The keys are rule, code, retry-after, latency, fraction, metric,
// project, method, skip, every, rate, for, period, count and message. A message
// takes the rest of the text, commas included.
func ParseFault(spec string) (Fault, error) {
	var f Fault
	err := f.parse(spec)
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return Fault{}, fmt.Errorf("fault %.200q: %w", spec, err)
	}
	return f, nil
}

// String returns the fault's text form.
func (f Fault) String() string {
	var words []string
	for _, s := range f.settings() {
		if word := s.format(); word != "" {
			words = append(words, word)
		}
	}
	return strings.Join(words, ",")
}

// A setting ties a key of the text form to a field.
type setting struct {
	key   string
	parse func(value string) error
	// format returns "" if the field is not set.
	format func() string
}

func (f *Fault) settings() []setting {
	return []setting{
		newSetting("rule", &f.Rule, parseText, func(id validate.Rule) string { return string(id) }),
		newSetting("code", &f.Code, parseCode, func(c codes.Code) string { return code.Code(c).String() }),
		flag("hang", &f.Hang),
		flag("drop", &f.Drop),
		pair("latency", &f.Latency, parseDuration),
		pair("retry-after", &f.RetryAfter, parseDuration),
		flag("after-commit", &f.AfterCommit),
		pair("fraction", &f.Fraction, parseShare),
		pair("metric", &f.MetricType, parseText),
		flag("over-name", &f.OverName),
		flag("no-summary", &f.NoSummary),
		pair("project", &f.Project, parseText),
		pair("method", &f.Method, parseText),
		pair("skip", &f.Skip, parseSkip),
		pair("every", &f.Every, parseCount),
		pair("rate", &f.Rate, parseShare),
		pair("for", &f.For, parseDuration),
		pair("period", &f.Period, parseDuration),
		pair("count", &f.Count, parseCount),
		pair("message", &f.Message, parseText),
	}
}

func (f *Fault) parse(spec string) error {
	settings := f.settings()
	var seen []string
	for spec != "" {
		item, rest, _ := strings.Cut(spec, ",")
		key, value, isPair := strings.Cut(item, "=")
		if key = strings.TrimSpace(key); key == "message" && isPair {
			_, value, _ = strings.Cut(spec, "=")
			rest = ""
		}
		spec = rest
		if !isPair {
			if key == "" {
				continue
			}
			key, value = expand(key)
		}

		i := slices.IndexFunc(settings, func(s setting) bool { return s.key == key })
		if i < 0 {
			return fmt.Errorf("%.50q is not a rule id, a gRPC code or one of %s", key, keysOf(settings))
		}
		if slices.Contains(seen, key) {
			return fmt.Errorf("%s is given twice", key)
		}
		seen = append(seen, key)
		if err := settings[i].parse(strings.TrimSpace(value)); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// expand gives a bare rule id or code its key.
func expand(word string) (key, value string) {
	if _, err := rule.Parse(word); err == nil {
		return "rule", word
	}
	if _, err := parseCode(word); err == nil {
		return "code", word
	}
	return word, ""
}

func keysOf(settings []setting) string {
	keys := make([]string, len(settings))
	for i, s := range settings {
		keys[i] = s.key
	}
	return strings.Join(keys, ", ")
}

func newSetting[T comparable](key string, field *T, parse func(string) (T, error), format func(T) string) setting {
	return setting{
		key: key,
		parse: func(value string) (err error) {
			*field, err = parse(value)
			return err
		},
		format: func() string {
			if *field == *new(T) {
				return ""
			}
			return format(*field)
		},
	}
}

func pair[T comparable](key string, field *T, parse func(string) (T, error)) setting {
	return newSetting(key, field, parse, func(value T) string { return fmt.Sprintf("%s=%v", key, value) })
}

func flag(key string, field *bool) setting {
	return newSetting(key, field, parseFlag, func(bool) string { return key })
}

func parseFlag(value string) (bool, error) {
	if value != "" {
		return false, errors.New("takes no value")
	}
	return true, nil
}

func parseText[T ~string](value string) (T, error) {
	if value == "" {
		return "", errors.New("needs a value")
	}
	return T(value), nil
}

// parseCode takes DEADLINE_EXCEEDED, deadline-exceeded or DeadlineExceeded.
func parseCode(value string) (codes.Code, error) {
	joined := strings.NewReplacer("_", "", "-", "").Replace(value)
	for c := codes.Canceled; c <= codes.Unauthenticated; c++ {
		if strings.EqualFold(joined, c.String()) || strings.EqualFold(value, code.Code(c).String()) {
			return c, nil
		}
	}
	return 0, errors.New("want the name of a gRPC error code, such as UNAVAILABLE")
}

// In a Fault, zero means "not set". The parsers below refuse it, because a
// reader of rate=0 or count=0 expects "never", and would get "always".

func parseCount(value string) (int, error) {
	if n, err := strconv.Atoi(value); err == nil && n > 0 {
		return n, nil
	}
	return 0, errors.New("want a whole number above 0")
}

func parseSkip(value string) (int, error) {
	if value == "0" {
		return 0, nil
	}
	return parseCount(value)
}

func parseShare(value string) (float64, error) {
	if x, err := strconv.ParseFloat(value, 64); err == nil && x > 0 && x <= 1 {
		return x, nil
	}
	return 0, errors.New("want a number above 0 and at most 1, such as 0.25")
}

func parseDuration(value string) (time.Duration, error) {
	if d, err := time.ParseDuration(value); err == nil && d > 0 {
		return d, nil
	}
	return 0, errors.New("want a duration above 0, such as 2s or 50ms")
}
