// Package messageid finds a device's own message id in a message's properties or its JSON payload.
package messageid

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/drover-iot/drover/internal/mqtt/jsonscan"
)

// Field is a JSON pointer as a gjson path, or empty.
type Field string

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// Parse takes a JSON pointer such as /meta/id.
func Parse(pointer string) Field {
	tokens := strings.Split(pointer, "/")[1:]
	for i, token := range tokens {
		tokens[i] = gjson.Escape(unescapePointer.Replace(token))
	}
	return Field(strings.Join(tokens, "."))
}

// In returns the payload's id as text that PostgreSQL can store, or "" if it has none.
func (f Field) In(payload []byte) string {
	if f == "" || !jsonscan.Valid(payload) {
		return ""
	}
	switch value := gjson.GetBytes(payload, string(f)); value.Type {
	case gjson.Number:
		return value.Raw
	case gjson.String:
		return strings.ReplaceAll(strings.ToValidUTF8(value.Str, "\uFFFD"), "\x00", "\uFFFD")
	default:
		return ""
	}
}
