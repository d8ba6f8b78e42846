package postgres

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/drover-iot/drover/internal/dataplane/numeric"
	"github.com/drover-iot/drover/internal/dataplane/route"
)

// encoder appends a value in PostgreSQL's binary format. It fails if the column would hold another value.
type encoder func(buffer []byte, value any) ([]byte, error)

const (
	noModifier = -1
	// modifierOffset is added to the modifiers of varchar and numeric.
	modifierOffset = 4

	nullLength = math.MaxUint32
	// epochMicros is the start of 2000, from which PostgreSQL counts.
	epochMicros = 946_684_800_000_000
)

// held is the T that a value is, or points to.
func held[T any](value any) T {
	if pointer, is := value.(*T); is {
		return *pointer
	}
	return value.(T)
}

func appendField(buffer []byte, value any, encode encoder) (_ []byte, err error) {
	buffer = binary.BigEndian.AppendUint32(buffer, nullLength)
	if value == nil {
		return buffer, nil
	}
	start := len(buffer)
	if buffer, err = encode(buffer, value); err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(buffer[start-4:], uint32(len(buffer)-start))
	return buffer, nil
}

// encoderFor returns nil if a column of that type is no place for such values.
func encoderFor(kind route.Type, actual columnType) encoder {
	switch string(kind) + " in " + actual.Base {
	case "text in text", "text in varchar", "text in bpchar", "text in citext", "text in enum":
		return textEncoder(actual)
	case "boolean in bool":
		return encodeBoolean
	case "bigint in int8":
		return integerEncoder(8, actual)
	case "bigint in int4":
		return integerEncoder(4, actual)
	case "bigint in int2":
		return integerEncoder(2, actual)
	case "double in float8":
		return func(b []byte, v any) ([]byte, error) {
			return binary.BigEndian.AppendUint64(b, math.Float64bits(v.(float64))), nil
		}
	case "double in float4":
		return encodeReal
	case "numeric in numeric", "bigint in numeric", "double in numeric":
		return numericEncoder(actual)
	case "timestamptz in timestamptz":
		return timeEncoder(actual)
	case "uuid in uuid":
		return func(b []byte, v any) ([]byte, error) {
			id := v.([16]byte)
			return append(b, id[:]...), nil
		}
	case "jsonb in jsonb":
		const version = 1
		return func(b []byte, v any) ([]byte, error) { return append(append(b, version), held[[]byte](v)...), nil }
	case "jsonb in json", "bytea in bytea":
		return func(b []byte, v any) ([]byte, error) { return append(b, held[[]byte](v)...), nil }
	default:
		return nil
	}
}

func doesNotFit(value any, actual columnType) error {
	return fmt.Errorf("%s cannot hold %.40s as it is", actual.Shown, fmt.Sprint(value))
}

func textEncoder(actual columnType) encoder {
	return func(b []byte, v any) ([]byte, error) {
		text := held[string](v)
		// PostgreSQL would cut spaces off in silence.
		if actual.Modifier != noModifier && utf8.RuneCountInString(text) > actual.Modifier-modifierOffset {
			return nil, doesNotFit(strconv.Quote(text), actual)
		}
		return append(b, text...), nil
	}
}

func encodeBoolean(b []byte, v any) ([]byte, error) {
	if v.(bool) {
		return append(b, 1), nil
	}
	return append(b, 0), nil
}

func integerEncoder(size int, actual columnType) encoder {
	spare := 64 - 8*size
	return func(b []byte, v any) ([]byte, error) {
		n := v.(int64)
		if n<<spare>>spare != n {
			return nil, doesNotFit(n, actual)
		}
		return binary.BigEndian.AppendUint64(b, uint64(n)<<spare)[:len(b)+size], nil
	}
}

// encodeReal takes a number that a real holds exactly, or prints as it was sent, such as 21.3.
func encodeReal(b []byte, v any) ([]byte, error) {
	wide := v.(float64)
	narrow := float32(wide)
	printed, _ := strconv.ParseFloat(strconv.FormatFloat(float64(narrow), 'g', -1, 32), 64)
	if float64(narrow) != wide && printed != wide && !math.IsNaN(wide) {
		return nil, doesNotFit(wide, columnType{Shown: "real"})
	}
	return binary.BigEndian.AppendUint32(b, math.Float32bits(narrow)), nil
}

func timeEncoder(actual columnType) encoder {
	const microDigits = 6
	step := int64(1)
	if actual.Modifier != noModifier {
		step = int64(math.Pow10(microDigits - actual.Modifier))
	}
	return func(b []byte, v any) ([]byte, error) {
		micros := held[time.Time](v).UnixMicro()
		if micros%step != 0 {
			return nil, doesNotFit(held[time.Time](v).UTC().Format(time.RFC3339Nano), actual)
		}
		return binary.BigEndian.AppendUint64(b, uint64(micros-epochMicros)), nil
	}
}

func numericEncoder(actual columnType) encoder {
	// The scale is the modifier's low 11 bits, with a sign.
	scale := int(int16(actual.Modifier-modifierOffset) << 5 >> 5)
	return func(b []byte, v any) ([]byte, error) {
		var text string
		switch v := v.(type) {
		case string:
			text = v
		case int64:
			text = strconv.FormatInt(v, 10)
		case float64:
			if math.IsNaN(v) || math.IsInf(v, 0) {
				return nil, doesNotFit(v, actual)
			}
			text = strconv.FormatFloat(v, 'f', -1, 64)
		}
		magnitude, negative := strings.CutPrefix(text, "-")
		whole, fraction, _ := strings.Cut(magnitude, ".")
		// PostgreSQL would round in silence. It refuses a number that is too large.
		significant := strings.TrimRight(whole+fraction, "0")
		if actual.Modifier != noModifier && significant != "" && len(significant)-len(whole) > scale {
			return nil, doesNotFit(text, actual)
		}
		if !numeric.Fits(len(whole), len(fraction), 0) {
			return nil, errors.New("the number has too many digits")
		}
		return appendNumeric(b, negative, whole, fraction), nil
	}
}

// appendNumeric writes groups of four decimal digits, counted from the point.
func appendNumeric(b []byte, negative bool, whole, fraction string) []byte {
	const group, zeros, negativeSign = 4, "000", 0x4000
	whole = zeros[:(group-len(whole)%group)%group] + whole
	digits := whole + fraction + zeros[:(group-len(fraction)%group)%group]
	sign := 0
	if negative {
		sign = negativeSign
	}
	for _, n := range []int{len(digits) / group, len(whole)/group - 1, sign, len(fraction)} {
		b = binary.BigEndian.AppendUint16(b, uint16(n))
	}
	for ; digits != ""; digits = digits[group:] {
		n, _ := strconv.Atoi(digits[:group])
		b = binary.BigEndian.AppendUint16(b, uint16(n))
	}
	return b
}
