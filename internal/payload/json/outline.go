package json

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// Outline implements chunk.Decoder.
func (Decoder) Outline(start input.Place) *chunk.Node {
	text := start.Rest()
	dec := jsontext.NewDecoder(&source{Lookahead: input.Lookahead{In: input.WindowOn(text), Limit: len(text)}, masks: true}, jsonlex.Options)
	at := start
	var walk func(n *chunk.Node) bool
	walk = func(n *chunk.Node) bool {
		token, err := dec.ReadToken()
		kind := token.Kind()
		if err != nil || kind != '{' && kind != '[' {
			return err == nil
		}
		for dec.PeekKind() != '}' && dec.PeekKind() != ']' {
			at = at.Plus(len(at.Rest()) - len(text) + jsonlex.NextToken(text, int(dec.InputOffset())))
			child := &chunk.Node{Place: at}
			if kind == '{' {
				name, err := dec.ReadValue()
				if err != nil {
					return false
				}
				child.Name = string(jsonlex.Unquote(name))
			}
			n.Children = append(n.Children, child)
			if !walk(child) {
				return false
			}
		}
		_, err = dec.ReadToken()
		return err == nil
	}
	root := &chunk.Node{Place: start}
	walk(root)
	return root
}
