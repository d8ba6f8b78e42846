package route_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/route"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/mqtt/messageid"
	"github.com/drover-iot/drover/test/must"
)

func wantRows(t *testing.T, r *route.Route, m *queue.Message, want ...route.Row) {
	t.Helper()
	if got, err := r.Rows(m); err != nil || len(got) != len(want) || len(want) > 0 && !reflect.DeepEqual(got, want) {
		t.Errorf("%.80q gave %#v, %v; want %#v", m.Payload, got, err, want)
	}
}

func wantRejection(t *testing.T, r *route.Route, m *queue.Message, part string) {
	t.Helper()
	rows, err := r.Rows(m)
	wantError(t, err, part)
	if rows != nil {
		t.Errorf("a rejected message has %d rows", len(rows))
	}
}

func TestTheFirstRouteThatMatchesTakesAMessage(t *testing.T) {
	router := must.Get(route.Compile([]settings.Route{
		named(settings.Route{Name: "narrow", Topics: []string{"x", "a/+/sale"}}), named(settings.Route{Name: "wide", Topics: []string{"a/#"}}),
	}))
	if router.Match("a/1/sale").Name != "narrow" || router.Match("a/1/door").Name != "wide" || router.Match("b") != nil {
		t.Error("a topic took the wrong route")
	}
	wantRows(t, router.Match("x"), message("not JSON"), route.Row{})
}

func TestPointers(t *testing.T) {
	r := compile(t, settings.Route{Columns: []settings.Column{column("a", "bigint", "/m/a~1b~0"), column("b", "bigint", "/list/1")}})
	wantRows(t, r, message(`{"m": {"a\/b~": 1}, "list": [[0], 2], "x": 1, "x": "\ud800"}`), route.Row{int64(1), int64(2)})
	wantRows(t, r, message(`{"m": null, "list": []}`), route.Row{nil, nil})
	wantRejection(t, r, message(`{"m": {}, "m": {}}`), `column a (/m/a~1b~0): the key "m" appears twice`)
	wantRejection(t, r, message(`{"m": 5}`), `5 has no key "a/b~"`)
	wantRejection(t, r, message(`[{"m": {}}]`), `an array has no key "m"`)
	for _, payload := range []string{``, `{`, `{"m":}`, `{} {}`, `{"a":1,}`, `[1}`, `{1:2}`, `{[]:2}`, `{"a"}`} {
		wantRejection(t, r, message(payload), "the payload cannot be read as JSON")
	}
}

func TestEach(t *testing.T) {
	r := compile(t, settings.Route{Each: new("/readings"), Columns: []settings.Column{
		{Name: "site", Type: "text", FromMessage: new("/site")},
		{Name: "kind", Type: "text", TopicLevel: 3},
		{Name: "absent", Type: "text", TopicLevel: 4},
		{Name: "c", Type: "double", From: new("/c"), Required: true},
	}})
	wantRows(t, r, message(`{"readings": [{"c": 1}, {"x": [], "c": 2}], "site": "s"}`),
		route.Row{"s", "telemetry", nil, 1.0}, route.Row{"s", "telemetry", nil, 2.0})
	wantRows(t, r, message(`{"readings": [], "site": "s"}`))
	wantRejection(t, r, message(`{"readings": [{"c": 1}, {"c": null}]}`), "column c (/c in element 1): it is required")
	wantRejection(t, r, message(`{}`), "each (/readings): it is missing")
	wantRejection(t, r, message(`{"readings": {"c": 1}}`), "an object is not an array")
}

func TestProperties(t *testing.T) {
	r := compile(t, settings.Route{Columns: []settings.Column{{Name: "n", Type: "bigint", Property: "n"}, {Name: "kind", Type: "text", ContentType: true}}})
	with := func(list queue.PropertyList) *queue.Message { return &queue.Message{Properties: list.Encode()} }
	wantRows(t, r, with(queue.PropertyList{ContentType: "a/b", User: [][2]string{{"n", "7"}, {"x", "y"}, {"n", "7"}}}), route.Row{int64(7), "a/b"})
	wantRows(t, r, with(queue.PropertyList{}), route.Row{nil, nil})
	wantRejection(t, r, with(queue.PropertyList{User: [][2]string{{"n", "7"}, {"n", "8"}}}), "twice, with different values")
	room := queue.MaxPropertyBytes - len(`{"contentType":""}`)
	wantRows(t, r, with(queue.PropertyList{ContentType: strings.Repeat("x", room)}), route.Row{nil, strings.Repeat("x", room)})
	wantRejection(t, r, with(queue.PropertyList{ContentType: strings.Repeat("x", room+1)}), "8193 bytes, and the limit is 8192")
	if !r.ReadsProperties() || compile(t, settings.Route{}).ReadsProperties() {
		t.Error("only a route with such a column reads properties")
	}
}

func TestIDField(t *testing.T) {
	usual := messageid.Rule{Field: messageid.Parse("/seq")}
	idOf := func(r *route.Route, payload string) string {
		return r.IDRule(usual).Find(func(string) string { return "" }, []byte(payload)).Text
	}
	moved := compile(t, settings.Route{IDField: "/seq"})
	for _, payload := range []string{`{"seq": 1.50}`, `{"seq": "\u0061\u0000"}`, `{"seq": true}`, `{"seq": 1`, `{}`} {
		if got, want := idOf(moved, payload), idOf(nil, payload); got != want {
			t.Errorf("%s has the id %q by its route, and %q by topics.idField", payload, got, want)
		}
	}
	for want, got := range map[string]string{
		"own":  idOf(compile(t, settings.Route{IDField: "/id"}), `{"seq": 1, "id": "own"}`),
		"1":    idOf(compile(t, settings.Route{}), `{"seq": 1, "id": "own"}`),
		"abcd": idOf(compile(t, settings.Route{IDField: "/1", Format: "CBOR"}), "\xa1\x01\x42\xab\xcd"),
	} {
		if got != want {
			t.Errorf("got the id %q, want %q", got, want)
		}
	}
}

func TestLimitsOfAMessage(t *testing.T) {
	array := func(n int) string { return "[" + strings.Repeat("0,", n-1) + "0]" }
	each := compile(t, settings.Route{Each: new(""), Columns: []settings.Column{column("n", "bigint", "")}})
	if rows, err := each.Rows(message(array(route.MaxRows))); len(rows) != route.MaxRows {
		t.Errorf("got %d rows, %v", len(rows), err)
	}
	wantRejection(t, each, message(array(route.MaxRows+1)), "10001 elements, and the limit is 10000")

	first := settings.Route{Columns: []settings.Column{column("n", "jsonb", "/1")}}
	r := compile(t, first)
	wantRows(t, r, message(array(route.MaxValues-1)), route.Row{[]byte("0")})
	wantRejection(t, r, message(array(route.MaxValues)), "more than 500000 values")
	nested := func(n int) *queue.Message { return message(strings.Repeat("[", n) + strings.Repeat("]", n)) }
	wantRows(t, r, nested(route.MaxDepth), route.Row{nil})
	wantRejection(t, r, nested(route.MaxDepth+1), "more than 64 deep")
	first.Format = "CBOR"
	wantRows(t, compile(t, first), message(strings.Repeat("\x81", route.MaxDepth)+"\x00"), route.Row{nil})
	wantRejection(t, compile(t, first), message(strings.Repeat("\x81", route.MaxDepth+1)+"\x00"), "nested level 64")
	wantRejection(t, compile(t, first), message(strings.Repeat("\xd8\x64", 100_000)+"\x00"), "nested level 64")

	repeating := compile(t, settings.Route{Each: new("/a"), Columns: []settings.Column{{Name: "s", Type: "text", FromMessage: new("/s")}}})
	wantRejection(t, repeating, message(fmt.Sprintf(`{"s": "%s", "a": %s}`, strings.Repeat("x", 2000), array(1000))), "the rows would take more than")
}

func TestLimitsOfRoutesAndColumns(t *testing.T) {
	var routes []settings.Route
	var columns []settings.Column
	for i := range route.MaxColumns + 1 {
		columns = append(columns, column(fmt.Sprint("c", i), "text", "/a"))
	}
	for i := range route.MaxRoutes + 1 {
		routes = append(routes, named(settings.Route{Name: fmt.Sprint(i), Columns: columns[1:]}))
	}
	must.Get(route.Compile(routes[1:]))
	_, err := route.Compile(routes)
	wantError(t, err, "65 routes, and the limit is 64")
	_, err = route.Compile([]settings.Route{named(settings.Route{Columns: columns})})
	wantError(t, err, "129 columns, and the limit is 128")
}

func TestCompileNamesWhatIsWrong(t *testing.T) {
	with := func(columns ...settings.Column) settings.Route { return settings.Route{Columns: columns} }
	a := column("a", "text", "/a")
	for part, routes := range map[string][]settings.Route{
		"is not name or schema.name":        {{Table: `t"; DROP TABLE t`}},
		`column "a\"": a name is`:           {with(column(`a"`, "text", "/a"))},
		`does not know the type "text) --"`: {with(column("a", "text) --", "/a"))},
		"stored_xid, dedup_key":             {with(column("dedup_key", "text", "/a"))},
		"use the names":                     {with(column("device_id", "text", "/a"))},
		"another column has that name":      {with(a, a)},
		"is not a JSON pointer":             {with(column("a", "text", "a"))},
		"exactly one of":                    {with(settings.Column{Name: "a", Type: "text", From: a.From, Property: "p"})},
		"are for the type timestamptz":      {with(settings.Column{Name: "a", Type: "bigint", From: a.From, Unit: "Seconds"})},
		`timeZone "Local"`:                  {with(settings.Column{Name: "a", Type: "timestamptz", From: a.From, TimeZone: "Local"})},
		"has a level 3":                     {{Topics: []string{"a/+"}, Columns: []settings.Column{{Name: "a", Type: "text", TopicLevel: 3}}}},
		"a Text payload is one value":       {{Format: "Text", Columns: []settings.Column{a}}},
		"each needs columns":                {{Each: new("")}},
		"must be the last level":            {{Topics: []string{"#/a"}}},
		"another route has that name":       {{}, {}},
		"another retention":                 {{}, {Name: "s", RetentionMs: 1}},
		"only one of the two has columns":   {with(a), {Name: "s"}},
		`route "r" makes it text`:           {with(a), {Name: "s", Columns: []settings.Column{column("a", "bigint", "/a")}}},
	} {
		for i := range routes {
			routes[i] = named(routes[i])
		}
		_, err := route.Compile(routes)
		wantError(t, err, part)
	}
}

func BenchmarkRows(b *testing.B) {
	r := compile(b, settings.Route{Columns: []settings.Column{
		column("sku", "text", "/sku"), column("cents", "bigint", "/cents"), {Name: "sold_at", Type: "timestamptz", From: new("/ts"), Unit: "Milliseconds"},
	}})
	m := message(`{"id":"9f2c-17","sku":"cola-330","cents":250,"ts":1769846400123,"payment":{"kind":"card","last4":"4242"},"slots":[4,0,7,2,9,9]}`)
	for b.Loop() {
		must.Get(r.Rows(m))
	}
}
