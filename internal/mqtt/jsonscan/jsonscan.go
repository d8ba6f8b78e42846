// Package jsonscan checks a payload's JSON in one pass, without decoding it. Every message goes through it
// in the gate and again in a worker, where a decoder's tokens would cost several times as much.
package jsonscan

import (
	"bytes"
	"slices"
)

// maxDepth is that of encoding/json.
const maxDepth = 10000

// Traits are what JSON's grammar allows, and not every reader takes.
type Traits uint8

const (
	// BrokenText is a string with bytes that are not UTF-8, or with half of a surrogate pair.
	BrokenText Traits = 1 << iota
	// NullEscape is \u0000.
	NullEscape
	// WideEscape is an escape beyond ASCII, such as \u00e9.
	WideEscape
	// RepeatedName is an object that has a name twice, however it is spelled.
	RepeatedName
)

// Valid agrees with json.Valid.
func Valid(text []byte) bool {
	_, valid := Scan(text, nil)
	return valid
}

// Scan calls number with each number in turn. Its traits hold only for valid JSON. If number is nil, it looks for no RepeatedName.
func Scan(text []byte, number func([]byte)) (traits Traits, valid bool) {
	const array = -1
	// For each open object, open has the place in names of its first name.
	open, names := make([]int32, 0, 16), make([]span, 0, 32)
	for i, wantName := 0, false; ; {
		i = skipSpace(text, i)
		if wantName {
			end := stringEnd(text, i, &traits)
			if end == invalid {
				return 0, false
			}
			if number != nil {
				names = append(names, span{int32(i), int32(end)})
			}
			if i = skipSpace(text, end); at(text, i) != ':' {
				return 0, false
			}
			i = skipSpace(text, i+1)
		}

		switch first := at(text, i); first {
		case '{', '[':
			if len(open) == maxDepth {
				return 0, false
			}
			i, wantName = skipSpace(text, i+1), first == '{'
			switch {
			case wantName && at(text, i) != '}':
				open = append(open, int32(len(names)))
				continue
			case !wantName && at(text, i) != ']':
				open = append(open, array)
				continue
			}
			i++
		case '"':
			i = stringEnd(text, i, &traits)
		case 't':
			i = wordEnd(text, i, "true")
		case 'f':
			i = wordEnd(text, i, "false")
		case 'n':
			i = wordEnd(text, i, "null")
		default:
			start := i
			if i = numberEnd(text, i); i != invalid && number != nil {
				number(text[start:i])
			}
		}
		if i == invalid {
			return 0, false
		}

		// A value has ended. So may the containers around it, until a comma announces the next.
		for {
			i = skipSpace(text, i)
			if len(open) == 0 {
				return traits, i == len(text)
			}
			innermost, next := open[len(open)-1], at(text, i)
			i, wantName = i+1, innermost != array
			if next == ',' {
				break
			}
			if wantName && next != '}' || !wantName && next != ']' {
				return 0, false
			}
			if wantName {
				if anyRepeats(text, names[innermost:]) {
					traits |= RepeatedName
				}
				names = names[:innermost]
			}
			open = open[:len(open)-1]
		}
	}
}

// span is where a name is, with its quotes.
type span struct{ start, end int32 }

func anyRepeats(text []byte, spans []span) bool {
	if len(spans) < 2 {
		return false
	}
	names := make([][]byte, 0, 16)
	for _, s := range spans {
		names = append(names, unquote(text[s.start:s.end]))
	}
	slices.SortFunc(names, func(a, b []byte) int {
		if len(a) != len(b) {
			return len(a) - len(b)
		}
		return bytes.Compare(a, b)
	})
	return len(slices.CompactFunc(names, bytes.Equal)) < len(spans)
}
