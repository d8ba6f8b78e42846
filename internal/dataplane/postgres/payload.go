package postgres

import (
	"bytes"
	"strconv"

	"github.com/drover-iot/drover/internal/dataplane/numeric"
	"github.com/drover-iot/drover/internal/mqtt/jsonscan"
)

// form says which columns hold a payload.
type form int

const (
	rawOnly form = iota
	jsonOnly
	// jsonAndRaw is JSON of which jsonb would lose something that its sender could have meant.
	jsonAndRaw
)

const (
	// maxBinaryLookalike is the size of a binary number, which can spell "[ ]" by chance.
	maxBinaryLookalike = 4

	whiteSpace = " \t\r\n"
)

// formOf spares PostgreSQL the payloads that it would refuse, each of which costs a round trip.
func formOf(payload []byte, asciiOnly bool) form {
	overflows, negativeZero, digits := false, false, numeric.BudgetFor(len(payload))
	traits, valid := jsonscan.Scan(payload, func(number []byte) {
		exponent, fits := exponentOf(number)
		digits.Spend(exponent)
		overflows, negativeZero = overflows || !fits || digits.Exceeded(), negativeZero || isNegativeZero(number)
	})
	refused := jsonscan.BrokenText | jsonscan.NullEscape
	if asciiOnly {
		refused |= jsonscan.WideEscape
	}
	switch {
	case !valid || overflows || traits&refused != 0:
		return rawOnly
	case negativeZero || traits&jsonscan.RepeatedName != 0 || mayNotBeJSON(payload): // of a repeated name, jsonb keeps only the last
		return jsonAndRaw
	default:
		return jsonOnly
	}
}

// mayNotBeJSON is true for JSON that text or binary data can be by chance, such as the protobuf
// message " 5", unless jsonb gives back the same bytes.
func mayNotBeJSON(payload []byte) bool {
	value := bytes.Trim(payload, whiteSpace)
	padded := len(value) < len(payload)
	switch value[0] {
	case '{', '[':
		return len(payload) <= maxBinaryLookalike && bytes.ContainsAny(payload, whiteSpace)
	case '"':
		return padded || bytes.Contains(value, []byte(`\u`)) || bytes.Contains(value, []byte(`\/`))
	case 't', 'f', 'n':
		return padded
	default:
		return padded || bytes.ContainsAny(value, "eE")
	}
}

// exponentOf takes a valid number, and also says whether numeric holds it.
func exponentOf(text []byte) (exponent int, fits bool) {
	text = bytes.TrimPrefix(text, []byte("-"))
	integer, fraction := len(text), 0
	for i, c := range text {
		switch c {
		case '.':
			integer, fraction = i, len(text)-i-1
		case 'e', 'E':
			parsed, err := strconv.ParseInt(string(text[i+1:]), 10, 24)
			return int(parsed), err == nil && numeric.Fits(min(integer, i), max(0, i-integer-1), int(parsed))
		}
	}
	return 0, numeric.Fits(integer, fraction, 0)
}

func isNegativeZero(number []byte) bool {
	if number[0] != '-' {
		return false
	}
	rest := bytes.TrimLeft(number[1:], "0.")
	return len(rest) == 0 || rest[0] == 'e' || rest[0] == 'E'
}
