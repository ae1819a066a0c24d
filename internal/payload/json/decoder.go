package json

import (
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// A decoder decodes one JSON value at a time from a window, without moving its
// cursor. It keeps the first error, after which every method returns a zero value
// and every loop ends, so callers need no error checks.
type decoder struct {
	source source
	tokens jsontext.Decoder
	from   int // the value's distance from the cursor
	path   []input.Step
	err    *input.Error

	// dialect names the first thing in the value that REST would not take.
	dialect       string
	dialectOffset int

	strings   jsonlex.Interner
	resources repeats[monitoredres.MonitoredResource]
	buckets   repeats[distribution.Distribution_BucketOptions]
}

// start makes ready for the value that lies from bytes past the cursor.
func (d *decoder) start(in *input.Window, from int) {
	d.source = source{Lookahead: input.Lookahead{In: in, Next: from, Limit: input.MaxValueBytes}, masks: d.source.masks}
	d.tokens.Reset(&d.source, jsonlex.Options)
	d.from, d.path, d.err, d.dialect = from, d.path[:0], nil, ""
}

// offset is the distance from the cursor to the end of the last token.
func (d *decoder) offset() int { return d.from + int(d.tokens.InputOffset()) }

func (d *decoder) text() []byte { return d.source.In.Ahead(0) }

// nextOffset is the distance from the cursor to a token that has been peeked at.
func (d *decoder) nextOffset() int { return jsonlex.NextToken(d.text(), d.offset()) }

func (d *decoder) fail(offset int, message string) {
	if d.err == nil {
		d.err = &input.Error{Offset: offset, Field: input.FormatPath(d.path), Message: message}
	}
}

// reject fails at the value that was just read.
func (d *decoder) reject(raw []byte, want string) {
	if d.err == nil {
		d.mismatch(d.offset()-len(raw), want, jsonlex.Describe(raw))
	}
}

func (d *decoder) mismatch(offset int, want, found string) {
	message := "expected " + want + ", found " + found
	if len(d.path) > 0 {
		message = input.FormatPath(d.path) + ": " + message
	}
	d.fail(offset, message)
}

func (d *decoder) check(err error) bool {
	if err != nil && d.err == nil {
		f := jsonlex.SyntaxError(err, d.text()[d.from:])
		d.fail(d.from+f.Offset, f.Message)
	}
	return d.err == nil
}

func (d *decoder) noteDialect(offset int, dialect string) {
	if d.dialect == "" {
		d.dialect, d.dialectOffset = dialect, offset
	}
}

// peek returns the kind of the next token, or 0 after an error.
func (d *decoder) peek() jsontext.Kind {
	if d.err != nil {
		return 0
	}
	kind := d.tokens.PeekKind()
	if kind == 0 {
		d.consume()
	}
	return kind
}

func (d *decoder) consume() bool {
	_, err := d.tokens.ReadToken()
	return err == nil || d.check(err)
}

// raw returns the next value's text, or nil after an error. The text is valid until the next read.
func (d *decoder) raw() []byte {
	value, err := d.tokens.ReadValue()
	if err != nil {
		d.check(err)
		return nil
	}
	if end := d.offset(); d.source.masks {
		return d.text()[end-len(value) : end]
	}
	return value
}

// scalar is raw for a value that must be neither object nor array.
func (d *decoder) scalar(want string) []byte {
	if d.err != nil {
		return nil
	}
	raw := d.raw()
	if raw != nil && (raw[0] == '{' || raw[0] == '[') {
		d.reject(raw, want)
		return nil
	}
	return raw
}

// open enters an object or array.
func (d *decoder) open(kind jsontext.Kind, want string) bool {
	switch d.peek() {
	case kind:
	case '{': // which is not read, as it may be of any size
		d.mismatch(d.nextOffset(), want, "an object")
	case '[':
		d.mismatch(d.nextOffset(), want, "an array")
	default:
		d.reject(d.scalar(want), want)
	}
	if d.err != nil {
		return false
	}
	if d.tokens.StackDepth() >= input.MaxDepth {
		d.fail(d.nextOffset(), input.TooDeep)
		return false
	}
	return d.consume()
}

// more reports whether the open object or array goes on, and leaves it if not.
func (d *decoder) more() bool {
	switch d.peek() {
	case 0:
		return false
	case '}', ']':
		d.consume()
		return false
	}
	return true
}

// fields yields the proto name of each member of an object that is not null.
// The loop's body must read the member's value.
func (d *decoder) fields(s *shape) iter.Seq[string] {
	return func(yield func(string) bool) { d.eachField(s, s.json, yield) }
}

// eachField takes a key by its proto name, or by the given spelling of it.
func (d *decoder) eachField(s *shape, spelling []string, yield func(string) bool) {
	if !d.open('{', "an object") {
		return
	}
	var seen uint
	for d.more() {
		raw := d.raw()
		if raw == nil {
			return
		}
		key, keyOffset := jsonlex.Unquote(raw), d.offset()-len(raw)
		i := indexOf(spelling, key)
		if i < 0 {
			i = indexOf(s.names, key)
		}
		switch {
		case i < 0:
			d.otherField(s, string(key), keyOffset, yield)
		case seen&(1<<i) != 0:
			d.fail(keyOffset, "field "+input.Quote(string(key))+" is given twice")
		case d.peek() == 'n':
			seen |= 1 << i
			d.consume()
		default:
			seen |= 1 << i
			d.path = append(d.path, input.Step{Name: s.names[i]})
			if !yield(s.names[i]) {
				return
			}
			d.path = d.path[:len(d.path)-1]
		}
	}
}

func indexOf(names []string, key []byte) int {
	for i, name := range names {
		if name == string(key) {
			return i
		}
	}
	return -1
}

// otherField handles a key that names no field: it may name the message's oneof.
func (d *decoder) otherField(s *shape, key string, keyOffset int, yield func(string) bool) {
	isOneof := s == valueShape && strings.EqualFold(key, "value") || s == bucketsShape && strings.EqualFold(key, "options")
	isGoName := isOneof && key == pascalCase(key)
	switch kind := d.peek(); {
	case isGoName && kind == 'n':
		d.noteDialect(keyOffset, "Go's encoding/json of the structs")
		d.consume()
	case isGoName && kind == '{':
		d.noteDialect(keyOffset, "Go's encoding/json of the structs")
		d.eachField(s, s.goName, yield)
	case isOneof && kind == '"' && slices.Contains(s.json, d.string()):
		d.noteDialect(keyOffset, "a Node.js object that names the set member of a oneof")
	default:
		d.fail(keyOffset, s.unknown(key))
	}
}

// elements runs the loop's body, which must read one value, for each entry of an array.
func (d *decoder) elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		if !d.open('[', "an array") {
			return
		}
		for i := 0; d.more(); i++ {
			if i == input.MaxEntries {
				d.fail(d.nextOffset(), input.TooMany)
				return
			}
			d.path = append(d.path, input.Step{Index: i})
			if !yield(i) {
				return
			}
			d.path = d.path[:len(d.path)-1]
		}
	}
}

// decodeMap decodes an object with any keys.
func decodeMap[V any](d *decoder, value func(*decoder) V) map[string]V {
	if !d.open('{', "an object") || !d.more() {
		return nil
	}
	entries := map[string]V{}
	for more := true; more; more = d.more() {
		raw := d.raw()
		if raw == nil {
			return nil
		}
		key, keyOffset, before := d.strings.Intern(jsonlex.Unquote(raw)), d.offset()-len(raw), len(entries)
		d.path = append(d.path, input.Step{Name: key, Keyed: true})
		entries[key] = value(d)
		if len(entries) == before {
			d.fail(keyOffset, "key "+input.Quote(key)+" is given twice")
		}
		d.path = d.path[:len(d.path)-1]
		if len(entries) > input.MaxEntries {
			d.fail(keyOffset, input.TooMany)
		}
	}
	return entries
}

// skip passes over a value, which must be well formed.
func (d *decoder) skip() {
	for depth := d.tokens.StackDepth(); d.err == nil && d.consume() && d.tokens.StackDepth() > depth; {
		if d.tokens.StackDepth() > input.MaxDepth {
			d.fail(d.offset()-1, input.TooDeep)
		}
	}
}
