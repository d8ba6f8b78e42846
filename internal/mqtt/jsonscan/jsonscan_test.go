package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

var samples = map[string]Traits{
	` {"a" : [1, -0.5e+3, true, false, null, {}, [ ]], "b": {"a": 0}}` + "\r\n": 0,
	`"plain text that is longer than a word, é, \" \\ \/ \b\f\n\r\t \u0041"`:    0,
	`["\\u0000"]`:                         0,
	`[{"a":1},{"a":2}]`:                   0,
	`{"\u0000":1}`:                        NullEscape,
	`"\u0080"`:                            WideEscape,
	`"\ud83d\uDE00"`:                      WideEscape,
	`"\ud83d\u0000"`:                      WideEscape | BrokenText | NullEscape,
	`"\ude00\ud83d"`:                      WideEscape | BrokenText,
	"\"eight bytes \xff and eight more\"": BrokenText,
	`{"a":{"b":1,"c":2},"\u0061":2}`:      RepeatedName,
	`[{"x":{"a":1,"bb":2,"a":3}}]`:        RepeatedName,
}

// agree holds Scan to two decoders.
func agree(t interface{ Fatalf(string, ...any) }, text []byte) {
	var numbers, want []string
	traits, valid := Scan(text, func(number []byte) { numbers = append(numbers, string(number)) })
	if valid != json.Valid(text) || valid != Valid(text) {
		t.Fatalf("%.80q: valid is %v", text, valid)
	}
	if !valid {
		return
	}
	whole := jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true))
	if whole != (traits&BrokenText == 0) || whole && jsontext.Value(text).IsValid() != (traits&RepeatedName == 0) {
		t.Fatalf("%.80q has the traits %04b", text, traits)
	}
	null := false
	for decoder := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); ; {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatalf("%.80q: %v", text, err)
		}
		if token.Kind() == '0' {
			want = append(want, token.String())
		}
		null = null || strings.Contains(token.String(), "\x00")
	}
	if !slices.Equal(numbers, want) || null != (traits&NullEscape != 0) {
		t.Fatalf("%.80q has the numbers %q and the traits %04b", text, numbers, traits)
	}
}

func TestTraits(t *testing.T) {
	for text, want := range samples {
		if got, valid := Scan([]byte(text), func([]byte) {}); got != want || !valid {
			t.Errorf("%q: traits %04b, valid %v; want %04b", text, got, valid, want)
		}
	}
}

func TestEveryCutAndEveryChangedByteOfTheSamples(t *testing.T) {
	for sample := range samples {
		for i := range len(sample) {
			agree(t, []byte(sample[:i]))
			agree(t, []byte(sample[:i]+sample[i+1:]))
			text := []byte(sample)
			for c := range 256 {
				text[i] = byte(c)
				agree(t, text)
			}
		}
	}
}

func TestDeepAndWide(t *testing.T) {
	for _, depth := range []int{maxDepth, maxDepth + 1} {
		agree(t, []byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)))
		agree(t, []byte(strings.Repeat(`{"a":`, depth)+"1"+strings.Repeat("}", depth)))
	}
	wide := []byte("{")
	for i := range 50_000 {
		wide = fmt.Appendf(wide, `"%d":0,`, i)
	}
	agree(t, append(wide, `"new":0}`...))
	agree(t, append(wide, `"777":0}`...))
}

func TestAnyTokens(t *testing.T) {
	tokens := rapid.SampledFrom([]string{"{", "}", "[", "]", ",", ":", " ", `"a":`, `"a"`, `"\u0061":`, "0", "1", "-", ".", "e", "null"})
	rapid.Check(t, func(t *rapid.T) {
		agree(t, []byte(strings.Join(rapid.SliceOfN(tokens, 0, 12).Draw(t, "tokens"), "")))
	})
}

func FuzzScan(f *testing.F) {
	for text := range samples {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) { agree(t, text) })
}

func BenchmarkScan(b *testing.B) {
	for _, size := range []int{200, 2000} {
		for kind, filling := range map[string]string{"text": `"` + strings.Repeat("x", size-60) + `"`, "readings": "[" + strings.Repeat(`{"t":21.5,"id":"a7"},`, (size-60)/21) + "0]"} {
			text := []byte(`{"seq":1000000,"litres":1.25,"cents":250,"pump":3,"note":` + filling + `}`)
			for name, check := range map[string]func([]byte) bool{
				"Valid": Valid, "json.Valid": json.Valid,
				"Scan": func(text []byte) bool {
					_, valid := Scan(text, func([]byte) {})
					return valid
				},
			} {
				b.Run(fmt.Sprint(kind, size, "/", name), func(b *testing.B) {
					for b.Loop() {
						if !check(text) {
							b.Fatal("not valid")
						}
					}
				})
			}
		}
	}
}
