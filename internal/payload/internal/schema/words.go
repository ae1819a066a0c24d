package schema

import (
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// FieldNames returns the names of a message's fields, as in its .proto file.
func FieldNames(message protoreflect.MessageDescriptor) []string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = string(message.Fields().Get(i).Name())
	}
	return names
}

// libraryPrefix matches how the protobuf library starts an error. Its position is
// within a fragment, so it would mislead.
var libraryPrefix = regexp.MustCompile(`^proto:[\s\x{a0}]*(syntax error )?(\(line \d+:\d+\): )?`)

// LibraryMessage makes an error of the protobuf library fit for a finding.
func LibraryMessage(err error) string {
	quoted := input.Quote(libraryPrefix.ReplaceAllString(err.Error(), ""))
	return strings.ReplaceAll(strings.TrimSuffix(quoted[1:], `"`), `\"`, `"`)
}
