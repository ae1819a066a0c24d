package otlp

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// open enters an object or an array, and reports whether it has an entry.
func (s *scanner) open(opening, closing int, want string) bool {
	if !s.accept(opening) {
		s.mismatch(s.value(), want)
		return false
	}
	if s.depth++; s.depth > input.MaxDepth {
		s.fail(s.next-1, input.TooDeep)
	}
	if s.accept(closing) {
		s.depth--
		return false
	}
	return s.err == nil
}

// more reports whether the open object or array goes on, and leaves it if not.
func (s *scanner) more(closing int) bool {
	switch s.peek() {
	case ',':
		comma := s.next
		if s.next++; s.peek() == closing {
			s.fail(comma, "malformed JSON: JSON allows no trailing comma")
		}
		return s.err == nil
	case closing:
		s.next++
		s.depth--
	default:
		s.unexpected("',' or '" + string(rune(closing)) + "'")
	}
	return false
}

// A field is one field of a message.
type field struct {
	jsonName, protoName string
	// bit tells the fields of a message apart. The members of a oneof share one.
	bit uint32

	number   protowire.Number
	wireType protowire.Type
	kind     protoreflect.Kind
	list     bool
	// repeats is set if the field's values tend to come again.
	repeats bool
	// parent is the name of the field's own message.
	parent  protoreflect.Name
	message *fieldSet
	enum    protoreflect.EnumValueDescriptors
}

// A fieldSet has the fields of a message.
type fieldSet []field

// fieldSets is filled while the package is initialized.
var fieldSets = map[protoreflect.MessageDescriptor]*fieldSet{}

func fieldsOf(message protoreflect.MessageDescriptor) *fieldSet {
	if known := fieldSets[message]; known != nil {
		return known
	}
	fields := make(fieldSet, message.Fields().Len())
	fieldSets[message] = &fields
	for i := range fields {
		d := message.Fields().Get(i)
		f := field{
			jsonName: d.JSONName(), protoName: string(d.Name()), bit: 1 << i, number: d.Number(), kind: d.Kind(), list: d.IsList(),
			repeats: d.Name() == "attributes" || d.Name() == "explicit_bounds", parent: message.Name(),
		}
		if oneof := d.ContainingOneof(); oneof != nil {
			f.bit = 1 << oneof.Fields().Get(0).Index()
		}
		switch {
		case d.Message() != nil:
			f.wireType, f.message = protowire.BytesType, fieldsOf(d.Message())
		case f.list, f.kind == protoreflect.StringKind, f.kind == protoreflect.BytesKind:
			f.wireType = protowire.BytesType
		case isFixed(f.kind):
			f.wireType = protowire.Fixed64Type
		case d.Enum() != nil:
			f.enum = d.Enum().Values()
		}
		fields[i] = f
	}
	return &fields
}

// fields yields each member of an object that is known and not
// null. The loop's body may read the value. If it does not, the value is skipped.
func (s *scanner) fields(known *fieldSet) iter.Seq[*field] {
	return func(yield func(*field) bool) { s.eachField(*known, yield) }
}

// An object takes about 100 bytes in memory, however short its text. Real exports
// spend over 20 bytes of text on each.
const minBytesPerObject, freeObjects = 12, 100_000

func (s *scanner) eachField(known []field, yield func(*field) bool) {
	if s.objects++; s.objects > freeObjects+s.offset()/minBytesPerObject {
		s.fail(s.next, "the export is mostly empty objects, and would take too much memory")
	}
	var seen uint32
	outer := s.field
	for more := s.open('{', '}', "an object"); more; more = s.more('}') {
		keyOffset := s.next
		f := s.key(known)
		if s.peek() == 'n' || f == nil {
			s.value()
			continue
		}
		if seen&f.bit != 0 {
			s.reject(keyOffset, "field "+input.Quote(f.jsonName)+" is given twice, or beside a field that excludes it")
		}
		seen |= f.bit
		s.field = f.jsonName
		start := s.offset()
		if !yield(f) {
			return
		}
		if s.offset() == start {
			s.value()
		}
	}
	s.field = outer
}

// key reads a member's name and its colon. It returns nil for an unknown name.
func (s *scanner) key(known []field) *field {
	if s.peek() != '"' {
		s.unexpected("a field name in double quotes")
		return nil
	}
	// Nearly every key is a JSON name with its colon right after it.
	rest := s.text[s.next+1:]
	for i := range known {
		name := known[i].jsonName
		if n := len(name); n+1 < len(rest) && rest[n] == '"' && rest[n+1] == ':' && string(rest[:n]) == name {
			s.next += n + len(`"":`)
			return &known[i]
		}
	}
	name := jsonlex.Bare(s.value())
	if !s.accept(':') {
		s.unexpected("':'")
	}
	for i := range known {
		if f := &known[i]; f.jsonName == string(name) || f.protoName == string(name) {
			return f
		}
	}
	return nil
}
