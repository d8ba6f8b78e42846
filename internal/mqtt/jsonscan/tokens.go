package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A function whose name ends in End takes the place of a token's first byte. It returns the place after its last, or invalid.
const invalid = -1

// at returns 0, which no token has, past the end.
func at(text []byte, i int) byte {
	if i < len(text) {
		return text[i]
	}
	return 0
}

func skipSpace(text []byte, i int) int {
	for i < len(text) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\r' || text[i] == '\t') {
		i++
	}
	return i
}

func wordEnd(text []byte, i int, word string) int {
	if end := i + len(word); end <= len(text) && string(text[i:end]) == word {
		return end
	}
	return invalid
}

func numberEnd(text []byte, i int) int {
	if at(text, i) == '-' {
		i++
	}
	if at(text, i) == '0' {
		i++
	} else {
		i = digitsEnd(text, i)
	}
	if i != invalid && at(text, i) == '.' {
		i = digitsEnd(text, i+1)
	}
	if i == invalid || at(text, i) != 'e' && at(text, i) != 'E' {
		return i
	}
	if sign := at(text, i+1); sign == '+' || sign == '-' {
		i++
	}
	return digitsEnd(text, i+1)
}

func digitsEnd(text []byte, start int) int {
	i := start
	for i < len(text) && '0' <= text[i] && text[i] <= '9' {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

func stringEnd(text []byte, i int, traits *Traits) int {
	if at(text, i) != '"' {
		return invalid
	}
	for i++; i != invalid; {
		i = skipPlain(text, i)
		switch c := at(text, i); {
		case c == '"':
			return i + 1
		case c == '\\':
			i = escapeEnd(text, i, traits)
		case c < ' ':
			return invalid
		default:
			r, size := utf8.DecodeRune(text[i:])
			if r == utf8.RuneError && size == 1 {
				*traits |= BrokenText
			}
			i += size
		}
	}
	return invalid
}

// skipPlain passes over printable ASCII other than a quote or a backslash, eight bytes at a time, and may stop short of the last seven.
func skipPlain(text []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		// A byte that is too small for its subtraction gets its high bit set. The borrow affects only later bytes.
		w := binary.LittleEndian.Uint64(text[i : i+8])
		if special := (w | (w - ' '*ones) | ((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones)) & highs; special != 0 {
			return i + bits.TrailingZeros64(special)/8
		}
	}
	return i
}

const unitEscapeSize = len(`\u0000`)

func escapeEnd(text []byte, i int, traits *Traits) int {
	switch at(text, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	}
	unit := unitAt(text, i)
	switch {
	case unit == invalid:
		return invalid
	case unit == 0:
		*traits |= NullEscape
	case unit >= utf8.RuneSelf:
		*traits |= WideEscape
	}
	i += unitEscapeSize
	if utf16.IsSurrogate(unit) {
		if utf16.DecodeRune(unit, unitAt(text, i)) != unicode.ReplacementChar {
			return i + unitEscapeSize
		}
		*traits |= BrokenText
	}
	return i
}

// unitAt reads an escape such as \u00e9, or returns invalid.
func unitAt(text []byte, i int) rune {
	if i+unitEscapeSize > len(text) || text[i] != '\\' || text[i+1] != 'u' {
		return invalid
	}
	unit, err := strconv.ParseUint(string(text[i+2:i+unitEscapeSize]), 16, 16)
	if err != nil {
		return invalid
	}
	return rune(unit)
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // an error is BrokenText
	return text
}
