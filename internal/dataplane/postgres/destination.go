package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/route"
)

// destination turns one route's messages into rows of its table.
type destination struct {
	*rowTable
	// route is nil for the default table.
	route *route.Route
	// conflict, if not nil, says why the table cannot take the route's rows. The rest is then not valid.
	conflict error
	columns  []column
	// takesJSON says that the payload goes whole into a jsonb column, if it can.
	takesJSON bool
	// asciiOnly is set for a SQL_ASCII database, whose jsonb refuses escapes such as \u00e9.
	asciiOnly bool
}

type column struct {
	name   string
	value  source
	encode encoder
}

// source returns nil for NULL. It may return a pointer to the value, which takes no allocation.
type source func(e *entry, row route.Row) any

var ownSources = map[field]source{
	deviceField:     func(e *entry, _ route.Row) any { return &e.DeviceID },
	receivedAtField: func(e *entry, _ route.Row) any { return &e.ReceivedAt },
	topicField:      func(e *entry, _ route.Row) any { return &e.Topic },
	keyField:        func(e *entry, _ route.Row) any { return &e.rowKey },
	messageIDField:  func(e *entry, _ route.Row) any { return valueIf(e.MessageID != "", &e.MessageID) },
	payloadField:    func(e *entry, _ route.Row) any { return valueIf(e.form != rawOnly, &e.Payload) },
	rawField:        func(e *entry, _ route.Row) any { return valueIf(e.form != jsonOnly, &e.Payload) },
}

func valueIf[T any](present bool, value T) any {
	if !present {
		return nil
	}
	return value
}

func (to *destination) typed() bool { return to.route != nil && len(to.route.Columns) > 0 }

// bind chooses the columns. claimed is the content of all routes to the table, and problem is why any of it is missing.
func (to *destination) bind(claimed []field, problem error) error {
	if err := requireBasics(to.shape); err != nil {
		return err
	}
	if !to.MayInsert {
		return errors.New("permission denied: the workers' role may not insert into it")
	}
	for _, f := range []field{deviceField, receivedAtField} {
		if err := to.fill(f, ownSources[f]); err != nil {
			return err
		}
	}
	content := contentOf(to.route)
	for i, f := range content {
		if !to.has(f.name) {
			return fmt.Errorf("the column %s cannot be added (drover render -o sql prints how): %w", f.name, problem)
		}
		value := ownSources[f]
		if to.typed() {
			value = func(_ *entry, row route.Row) any { return row[i] }
		}
		if err := to.fill(f, value); err != nil {
			return err
		}
	}
	to.takesJSON = !to.typed() && slices.Contains(content, payloadField)
	for _, f := range []field{messageIDField, topicField, keyField} {
		if to.has(f.name) && !hasField(content, f.name) && (!hasField(claimed, f.name) || f == topicField && to.KeyIndex != "") {
			_ = to.fill(f, ownSources[f]) // with another type, it is a column of the user's own
		}
	}
	return nil
}

func (to *destination) fill(f field, value source) error {
	actual := to.Columns[f.name]
	if f == receivedAtField {
		actual.Modifier = noModifier // how finely to keep Drover's own time is the user's choice
	}
	encode := encoderFor(f.kind, actual)
	switch {
	case actual.Generated:
		return fmt.Errorf("the column %s is generated", f.name)
	case encode == nil:
		return fmt.Errorf("the column %s is %s, which does not hold %s; Drover changes no column's type", f.name, actual.Shown, f.kind)
	}
	to.columns = append(to.columns, column{f.name, value, encode})
	return nil
}

// entry is a message on its way into the database.
type entry struct {
	*queue.Message
	// key is equal for a message and its resend. rowKey is the value of dedup_key.
	key, rowKey []byte
	to          *destination
	form        form
	// tuples are its rows in COPY's binary format, unless reason says why it has none.
	tuples []byte
	rows   int
	reason string
}

// A small message can make many rows, each with its device and id. These bound the memory that they take.
const maxMessageRowBytes, maxTransactionRowBytes = 32 << 20, 8 << 20

// entriesOf takes messages from the start, until their rows fill a transaction. It returns
// them in key order, so that two workers with the same messages cannot deadlock. They use the capacity of room, which is empty.
func (d *database) entriesOf(l *layout, messages []queue.Message, room []byte) []*entry {
	all, entries := make([]entry, len(messages)), make([]*entry, 0, len(messages))
	for i, size := 0, 0; i < len(messages) && size < maxTransactionRowBytes; i++ {
		m, e := &messages[i], &all[i]
		e.Message, e.to = m, l.destinations[d.router.Match(m.Topic)]
		e.key, room = take(room, appendDedupKey(room, m))
		e.rowKey = e.key
		if d.hasWindow() && keyedByID(m) {
			e.rowKey = keyAt(e.key, m.ReceivedAt)
		}
		if e.to.takesJSON {
			e.form = formOf(m.Payload, d.asciiOnly)
		}
		room = e.convert(room)
		entries, size = append(entries, e), size+len(e.tuples)
	}
	slices.SortFunc(entries, func(a, b *entry) int {
		if order := bytes.Compare(a.key, b.key); order != 0 {
			return order
		}
		return a.ReceivedAt.Compare(b.ReceivedAt) // of two copies, the first one counts
	})
	return entries
}

// take returns what was appended to the empty slice room, and the room that is left.
func take(room, appended []byte) (taken, left []byte) {
	if cap(appended) == cap(room) { // or it has moved, and left the room free
		room = appended[len(appended):]
	}
	return slices.Clip(appended), room
}

// convert sets tuples and rows, or reason. It returns what is left of room.
func (e *entry) convert(room []byte) []byte {
	var err error
	if e.tuples, e.rows, err = e.to.tuplesOf(e, room); err != nil {
		e.reason = err.Error()
		if e.to.route != nil {
			e.reason = fmt.Sprintf("route %s: %v", e.to.route.Name, err)
		}
	}
	e.tuples, room = take(room, e.tuples)
	return room
}

var oneEmptyRow = []route.Row{nil}

func (to *destination) tuplesOf(e *entry, room []byte) (tuples []byte, count int, err error) {
	if to.conflict != nil {
		return nil, 0, to.conflict
	}
	rows := oneEmptyRow
	if to.typed() {
		if rows, err = to.route.Rows(e.Message); err != nil {
			return nil, 0, err
		}
	}
	if len(rows) > 1 && to.KeyIndex != "" {
		return nil, 0, fmt.Errorf("the table %s has a unique dedup_key, so it takes one row for a message", to.label)
	}
	tuples = slices.Grow(room, e.Size()+len(e.rowKey)+8*len(to.columns))
	for _, row := range rows {
		tuples = binary.BigEndian.AppendUint16(tuples, uint16(len(to.columns)))
		for _, c := range to.columns {
			if tuples, err = appendField(tuples, c.value(e, row), c.encode); err != nil {
				return nil, 0, fmt.Errorf("column %s: %w", c.name, err)
			}
		}
		if len(rows) > 1 && len(tuples) > maxMessageRowBytes {
			return nil, 0, fmt.Errorf("the rows would take more than %d bytes", maxMessageRowBytes)
		}
	}
	return tuples, len(rows), nil
}

// byDestination keeps the order within each group, and puts the tables in one order for all workers.
func byDestination(entries []*entry) (groups [][]*entry) {
	index := map[*destination]int{}
	for _, e := range entries {
		i, known := index[e.to]
		if !known {
			i, groups = len(groups), append(groups, nil)
			index[e.to] = i
		}
		groups[i] = append(groups[i], e)
	}
	slices.SortFunc(groups, func(a, b []*entry) int { return a[0].to.compare(b[0].to) })
	return groups
}

func (to *destination) routeName() string {
	if to.route == nil {
		return ""
	}
	return to.route.Name
}

func (to *destination) compare(other *destination) int {
	return strings.Compare(to.routeName(), other.routeName())
}
