package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/route"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/test/must"
)

// listOf routes the topic t to a table, with a row for each number of an array.
func listOf(table string, moreColumns ...string) string {
	return fmt.Sprintf(`[{name: list, topics: [t], table: %s, each: "", columns: [{name: num, type: bigint, from: ""}, %s]}]`, table, strings.Join(moreColumns, ", "))
}

func TestRoutedTables(t *testing.T) {
	s := startServer(t)

	s.run("take every type, and leave the rest to the default table", "rest", func(t *testing.T, f *fixture) {
		f.route(`
		- {name: dumps, topics: [dump], table: dumps, format: Bytes}
		- name: all
		  topics: [all]
		  table: select
		  columns: [{name: order, type: text, from: /t}, {name: b, type: boolean, from: /b}, {name: i, type: bigint, from: /i},
		    {name: d, type: double, from: /d}, {name: num, type: numeric, from: /n}, {name: at, type: timestamptz, from: /at},
		    {name: u, type: uuid, from: /u}, {name: j, type: jsonb, from: /j}, {name: raw, type: bytea, from: /r, encoding: Base64}, {name: topic, type: bigint, from: /i}]`)
		f.store(arrival("all", "7", `{"t":"'); DROP TABLE rest; --","b":true,"i":"-250","d":0.1,"n":-12345.060,"at":"1999-12-31T23:00:00.5-01:00",
			"u":"123e4567-e89b-12d3-a456-426614174000","j":{"a":[1]},"r":"AP8="}`), arrival("all", "", `{}`), arrival("dump", "", "12"), arrival("dump", "", ""), arrival("other", "", "1"))
		f.wantCount(1, `"select" WHERE (device_id, message_id, "order", b, i, d, num::text, at, u, j, raw, topic) =
			('d', '7', '''); DROP TABLE rest; --', true, -250, 0.1, '-12345.060', '2000-01-01 00:00:00.5Z', '123e4567-e89b-12d3-a456-426614174000', '{"a":[1]}', '\x00ff', -250)`)
		f.wantCount(1, `"select" WHERE ("order", b, i, d, num, at, u, j, raw, topic) IS NULL`)
		f.wantCount(2, `dumps WHERE raw IN ('12', '') AND topic = 'dump'`)
		f.wantCount(1, "rest")

		var shown []string
		must.NoError(t, Tail(t.Context(), *f.target.Load(), TailOptions{Last: 10}, func(r Row) error {
			shown = append(shown, fmt.Sprintf("%s:%s:%.9s%s", r.Table, r.Topic, r.Payload, r.Raw))
			return nil
		}))
		slices.Sort(shown)
		if got := strings.Join(shown, " "); got != `:other:1 dumps:dump: dumps:dump:12 select::{"order": select::{"order":` {
			t.Errorf("the tail is %s", got)
		}
	})

	s.run("take all of a message's rows or none, and the rest in a replay", "whole", func(t *testing.T, f *fixture) {
		site := `{name: site, type: text, property: site}`
		f.route(listOf("numbers", site))
		f.store(arrival("t", "a", `[1,2]`), arrival("t", "", `[]`))
		f.exec(`ALTER TABLE numbers ADD CONSTRAINT small CHECK (num < 10)`)
		fraction := arrival("t", "", `[3,2.5]`)
		fraction.Properties = queue.PropertyList{User: [][2]string{{"site", "Leeds"}}}.Encode()
		batch := []queue.Message{fraction, arrival("t", "", `[4,10]`), arrival("t", "", `[5,6]`)}
		f.store(batch...)
		f.store(batch...)
		f.wantCount(4, "numbers")
		f.wantCount(1, `whole_rejected WHERE reason LIKE 'route list: column num %'`)
		f.wantCount(1, `whole_rejected WHERE reason LIKE '%relation "numbers" violates%small%'`)
		found := 0
		must.NoError(t, MessageIDs(t.Context(), *f.target.Load(), []string{"d"}, []string{"a"}, func(string, string) { found++ }))
		if found != 1 {
			t.Errorf("a message of two rows is found %d times", found)
		}

		f.route(strings.Replace(listOf("fractions", site), "bigint", "numeric", 1))
		f.wantReplay(Filter{}, Replayed{Stored: 2})
		f.store(batch...)
		f.wantCount(4, "fractions")
		f.wantCount(2, "fractions WHERE site = 'Leeds'")
	})

	s.run("gain columns and lose none", "growing", func(_ *testing.T, f *fixture) {
		f.route(listOf("grown", `{name: first, type: text, topicLevel: 1}`))
		f.store(arrival("t", "", `[1]`))
		f.route(listOf("grown", `{name: second, type: text, topicLevel: 1}`))
		f.store(arrival("t", "", `[2]`))
		f.wantCount(2, `grown WHERE (num, first, second)::text IN ('(1,t,)', '(2,,t)')`)
	})

	s.run("in conflict keep their messages until it ends, while the others flow", "flowing", func(_ *testing.T, f *fixture) {
		f.exec(`CREATE TABLE clashing (device_id text, received_at timestamptz, num date)`)
		f.route(listOf("clashing"))
		f.store(arrival("t", "", `[1,2]`), arrival("other", "", "1"))
		f.awaitWarning(health.WarningRouteConflict, "Route list: the table clashing: the column num is date, which does not hold bigint")
		f.awaitProblem("<nil>")
		f.wantCount(1, "flowing")
		f.wantCount(1, "flowing_rejected")
		f.exec(`ALTER TABLE clashing DROP num`)
		f.awaitCount(2, "clashing")
		f.awaitWarning(health.WarningRouteConflict, "")
		f.wantCount(0, "flowing_rejected")
	})

	t.Run("that are retyped get no value in the old type's bytes", func(t *testing.T) {
		f := s.startIdle(t, settings.DatabaseTarget{Table: "retyping", Routes: parseRoutes(listOf("retyped"))})
		f.exec(`ALTER TABLE retyped ALTER num TYPE double precision`)
		m := arrival("t", "", `[1]`)
		if _, err := f.sink.Write(t.Context(), []queue.Message{m}, nil); !errors.Is(err, errTableChanged) {
			t.Errorf("got %v", err)
		}
		f.write(0, m)
		f.wantCount(1, "retyping_rejected WHERE waits_for = 'list'")
	})

	s.run("with a broken trigger make their messages wait, and with a checking one set them aside", "triggering", func(_ *testing.T, f *fixture) {
		f.route(listOf("triggered"))
		f.store(arrival("t", "", `[1]`))
		f.addTrigger("triggered", `RAISE 'out of order'`)
		d := f.send(arrival("t", "", `[20]`), arrival("other", "", "1"))
		f.awaitProblem("out of order")
		f.wantCount(1, "triggering")
		f.wantCount(0, "triggering_rejected")
		f.addTrigger("triggered", `IF NEW.num > 10 THEN RAISE 'too large'; END IF`)
		f.await("committed", &d.committed)
		f.wantCount(1, "triggering_rejected")
		f.wantCount(1, "triggered")
	})

	t.Run("have retentions of their own, and the longest among pipelines", func(t *testing.T) {
		routes := func(hours time.Duration) []settings.Route {
			return parseRoutes(fmt.Sprintf(`[{name: r, topics: [t], table: pooled, retentionMs: %d}]`, (hours * time.Hour).Milliseconds()))
		}
		brief := s.startIdle(t, settings.DatabaseTarget{Table: "brief", Routes: routes(1), Owner: settings.Owner{Name: "brief"}})
		s.startIdle(t, settings.DatabaseTarget{Table: "long", Routes: routes(100), Owner: settings.Owner{Name: "long"}})
		brief.exec(`ALTER TABLE pooled ADD dedup_key bytea`)
		for _, table := range []string{"pooled", "brief"} {
			brief.addOldRows(table, 1, 50*time.Hour)
			brief.addOldRows(table, 1, 150*time.Hour)
		}
		brief.expire()
		brief.wantCount(1, "pooled")
		brief.wantCount(2, "brief")
	})

	t.Run("are replayed by the pipeline whose messages they are", func(t *testing.T) {
		one := s.startIdle(t, settings.DatabaseTarget{Table: "common", Routes: parseRoutes(listOf("ones")), Owner: settings.Owner{Name: "one"}})
		two := s.startIdle(t, settings.DatabaseTarget{Table: "common", Owner: settings.Owner{Name: "two"}})
		one.write(0, arrival("t", "", `[0.5]`))
		two.wantReplay(Filter{}, Replayed{})
		one.wantReplay(Filter{}, Replayed{Rejected: 1})
	})

	t.Run("take rows that are far larger than their messages a few at a time, up to a limit", func(t *testing.T) {
		f := s.startIdle(t, settings.DatabaseTarget{Table: "swelling", Routes: parseRoutes(listOf("swollen"))})
		swell := func(rows int) queue.Message {
			return arrival("t", fmt.Sprintf("%01000000d", rows), "["+strings.Repeat("1,", rows-1)+"1]")
		}
		f.write(9+10, swell(9), swell(40), swell(10))
		f.wantCount(2, `(SELECT DISTINCT stored_xid FROM swollen) AS transactions`)
		f.wantCount(1, `swelling_rejected WHERE reason LIKE '%more than 33554432 bytes'`)
	})

	t.Run("take the most columns and rows that a route may have", func(t *testing.T) {
		var columns []string
		for i := range route.MaxColumns - 1 {
			columns = append(columns, fmt.Sprintf(`{name: c%d, type: bigint, from: ""}`, i))
		}
		f := s.startIdle(t, settings.DatabaseTarget{Table: "limits", Routes: parseRoutes(listOf("wide", columns...))})
		f.write(route.MaxRows, arrival("t", "", "["+strings.Repeat("1,", route.MaxRows-1)+"1]"))
	})
}

func TestAUsersOwnTable(t *testing.T) {
	s := startServer(t)

	t.Run("takes values that its types hold unchanged", func(t *testing.T) {
		must.Get(s.pool.Exec(t.Context(), `CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
			CREATE TABLE theirs (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, device_id varchar(9), received_at timestamptz(3), note text DEFAULT 'mine',
				small smallint NOT NULL, count positive, price numeric(6,2), heat real, code varchar(2), mood mood, doc json, at timestamptz(0))`))
		f := s.startIdle(t, settings.DatabaseTarget{Table: "beside", Routes: parseRoutes(`[{name: r, topics: [t], table: theirs, columns: [
			{name: small, type: bigint, from: /small}, {name: count, type: bigint, from: /count}, {name: price, type: numeric, from: /price}, {name: heat, type: double, from: /heat},
			{name: code, type: text, from: /code}, {name: mood, type: text, from: /mood}, {name: doc, type: jsonb, from: /doc}, {name: at, type: timestamptz, from: /at}]}]`)})
		f.write(0, arrival("t", "", `{}`))
		for _, field := range []string{`"count":2147483648`, `"count":0`, `"price":1.005`, `"price":10000`, `"heat":0.123456789`, `"code":"ab "`, `"mood":"sad"`, `"at":"2026-01-01T00:00:00.5Z"`} {
			f.write(1, arrival("t", "", `{"small":1,`+field+`}`), arrival("t", "", `{"small":1}`))
		}
		f.wantCount(9, "beside_rejected")
		f.write(1, arrival("t", "", `{"small":-32768,"count":7,"price":1.500,"heat":21.3,"code":"éé","mood":"ok","doc":[1],"at":"2026-01-01T00:00:00Z"}`))
		f.wantCount(1, `theirs WHERE (note, small, count, price, heat, code, mood, doc)::text = '(mine,-32768,7,1.50,21.3,éé,ok,[1])'`)
		f.wantCount(12, `pg_attribute WHERE attrelid = 'theirs'::regclass AND attnum > 0`)
	})

	t.Run("expires only if its route says so", func(t *testing.T) {
		must.Get(s.pool.Exec(t.Context(), `CREATE TABLE history (device_id text, received_at timestamptz, num bigint) PARTITION BY RANGE (received_at);
			CREATE TABLE history_old PARTITION OF history FOR VALUES FROM ('2001-01-01') TO ('2002-01-01');
			CREATE TABLE history_new PARTITION OF history FOR VALUES FROM ('2020-01-01') TO (MAXVALUE);
			INSERT INTO history VALUES ('d', '2001-06-01', 1)`))
		routes := parseRoutes(listOf("history"))
		routes[0].RetentionMs, routes[0].InheritsRetention = 3_600_000, true
		f := s.startIdle(t, settings.DatabaseTarget{Table: "historic", Routes: routes})
		homeless := arrival("t", "", `[3]`)
		homeless.ReceivedAt = time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)
		f.write(1, arrival("t", "", `[2]`), homeless)
		f.wantCount(1, `historic_rejected WHERE reason LIKE 'no partition%'`)
		f.expire()
		f.wantCount(2, "history")

		f.change(func(target *settings.DatabaseTarget) {
			target.Routes = slices.Clone(routes)
			target.Routes[0].InheritsRetention = false
		})
		f.expire()
		f.wantCount(1, "history")
		f.wantCount(2, partitionsOf("history"))
	})

	t.Run("may be a view", func(t *testing.T) {
		must.Get(s.pool.Exec(t.Context(), `CREATE TABLE under (machine text, at timestamptz, num int CHECK (num < 10), site text);
			CREATE VIEW facade AS SELECT machine AS device_id, at AS received_at, num, site FROM under`))
		f := s.startIdle(t, settings.DatabaseTarget{Table: "viewed", Routes: parseRoutes(listOf("facade", `{name: site, type: text, property: site}`))})
		f.write(2, arrival("t", "", `[1,2]`), arrival("t", "", `[3,10]`))
		f.wantCount(2, "under WHERE machine = 'd' AND site IS NULL")
		f.exec(must.Get(DDL("viewed", f.target.Load().Routes)))
	})

	t.Run("gets numbers as they were written, or refuses them", func(t *testing.T) {
		rapid.Check(t, func(rt *rapid.T) {
			text := rapid.StringMatching(`-?(0|[1-9][0-9]{0,12})(\.[0-9]{0,8}[05])?`).Draw(rt, "number")
			scale := rapid.IntRange(0, 6).Draw(rt, "scale")
			encoded := must.Get(numericEncoder(columnType{Modifier: noModifier})(nil, text))
			result := must.Get(s.pool.Acquire(t.Context()))
			defer result.Release()
			got := result.Conn().PgConn().ExecParams(t.Context(), fmt.Sprintf(`SELECT $1::numeric::text = $2::numeric::text, round($2::numeric, %d) = $2::numeric`, scale),
				[][]byte{encoded, []byte(text)}, nil, []int16{1, 0}, nil).Read()
			_, err := numericEncoder(columnType{Modifier: 30<<16 + scale + modifierOffset})(nil, text)
			if got.Err != nil || string(got.Rows[0][0]) != "t" || (string(got.Rows[0][1]) == "t") != (err == nil) {
				rt.Fatalf("PostgreSQL says %s, %v; at that scale the encoder says %v", got.Rows, got.Err, err)
			}
		})
	})
}

func TestARoleThatMayNotCreateTables(t *testing.T) {
	s := startServer(t)
	must.Get(s.pool.Exec(t.Context(), `CREATE ROLE clerk LOGIN PASSWORD 'not-for-logs'; REVOKE CREATE ON SCHEMA public FROM public;
		ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON TABLES TO clerk`))
	target := settings.DatabaseTarget{URI: strings.Replace(s.url, "drover:", "clerk:", 1), Table: "messages", Retention: time.Hour, Routes: parseRoutes(listOf("numbers"))}
	f := start(t, s.pool, target)
	f.awaitProblem("drover render -o sql")
	f.exec(must.Get(DDL(target.Table, target.Routes)))
	for _, secured := range []string{"numbers", "messages_ledger"} {
		f.exec(fmt.Sprintf(`ALTER TABLE %[1]s ENABLE ROW LEVEL SECURITY; CREATE POLICY anything ON %[1]s USING (true)`, secured))
	}
	f.awaitProblem("<nil>")
	must.NoError(t, f.sink.Check(t.Context()))
	f.store(arrival("t", "", `[1,2]`), arrival("other", ownID(1), "1"))
	f.wantCount(2, "numbers_default")
	f.wantCount(1, "messages_ledger_2")
	f.addOldRows("messages", 10, 2*time.Hour)
	f.expireTo(1, "messages")
	f.turn(folding)
	must.Get(f.sink.Reserve(t.Context(), 1, 1000))
	must.Get(f.sink.State(t.Context()))

	f.route(listOf("numbers", `{name: added, type: text, topicLevel: 1}`))
	f.store(arrival("t", "", `[3]`))
	f.awaitWarning(health.WarningRouteConflict, "the column added cannot be added")
	f.exec(must.Get(DDL(target.Table, f.target.Load().Routes)))
	f.awaitCount(1, "numbers WHERE added = 't'")

	// With nothing to change, the script does not queue behind a reader, where inserts would queue behind it.
	reader := must.Get(s.pool.Begin(t.Context()))
	defer reader.Rollback(t.Context()) //nolint:errcheck // it only held a lock
	must.Get(reader.Exec(t.Context(), `LOCK messages, numbers IN ACCESS SHARE MODE`))
	f.exec(`SET LOCAL lock_timeout = '1ms';` + must.Get(DDL(target.Table, f.target.Load().Routes)))
}
