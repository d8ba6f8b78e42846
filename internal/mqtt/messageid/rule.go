package messageid

import (
	"strings"
)

// DefaultProperty is the MQTT 5 user property in which Drover's agent and firmware send their ids.
const DefaultProperty = "id"

// ID is what a device calls a message. Text is empty if it has no name for it.
type ID struct {
	Text string
	// IsLabel means that the id may repeat, so it must not be used to drop a message as a resend.
	IsLabel bool
}

// Rule says where a pipeline's devices put ids that never repeat.
type Rule struct {
	// Property is trusted whatever its value's form. It may be empty.
	Property string
	// Field may be nil.
	Field Finder
}

// Finder looks for an id in a payload.
type Finder interface {
	// In returns text that PostgreSQL can store, or "" if the payload has no id.
	In(payload []byte) string
}

// Find prefers an id that can be trusted. The function property returns "" for a name that the message lacks.
func (r Rule) Find(property func(name string) string, payload []byte) ID {
	if r.Property != "" {
		if named := property(r.Property); named != "" {
			return ID{Text: named}
		}
	}
	// Devices use "id" for other things too, such as the name of a sensor.
	usual := property(DefaultProperty)
	if HasOwnForm(usual) {
		return ID{Text: usual}
	}
	if r.Field != nil {
		if inPayload := r.Field.In(payload); inPayload != "" {
			return ID{Text: inPayload}
		}
	}
	return ID{Text: usual, IsLabel: usual != ""}
}

// HasOwnForm is true for an epoch and a counter, of 16 hexadecimal digits each, as the agent and firmware make them.
func HasOwnForm(id string) bool {
	const digits = 16
	return len(id) == 2*digits+1 && id[digits] == '-' && isHex(id[:digits]) && isHex(id[digits+1:])
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }
