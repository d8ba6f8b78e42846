package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// The header has a signature, no flags and no extension.
const copyHeader, copyTrailer = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00", "\xff\xff"

// send adds the rows of entries to the table, within tx.
func (to *destination) send(ctx context.Context, tx *transaction, entries []*entry) error {
	add := to.copy
	if to.NeedsInsert {
		add = to.insert
	}
	err := add(ctx, tx, entries)
	// A worker of the first release knows no ledger, and meets this one at the table's key.
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused && refusal.Code == uniqueViolation && refusal.ConstraintName == to.KeyIndex && to.KeyIndex != "" {
		return errRaced
	}
	return err
}

func (to *destination) columnList() string {
	names := make([]string, len(to.columns))
	for i, c := range to.columns {
		names[i] = quoteName(c.name)
	}
	return strings.Join(names, ", ")
}

func (to *destination) copy(ctx context.Context, tx *transaction, entries []*entry) error {
	tuples := make([][]byte, len(entries))
	for i, e := range entries {
		tuples[i] = e.tuples
	}
	return tx.copy(ctx, fmt.Sprintf(`%s (%s)`, to.table(), to.columnList()), tuples...)
}

// copy adds tuples in COPY's binary format to a table, which is named with its columns.
func (tx *transaction) copy(ctx context.Context, into string, tuples ...[]byte) error {
	if err := tx.flush(ctx); err != nil {
		return err
	}
	data := slices.Concat(net.Buffers{[]byte(copyHeader)}, tuples, net.Buffers{[]byte(copyTrailer)})
	_, err := tx.conn.PgConn().CopyFrom(ctx, &data, `COPY `+into+` FROM STDIN (FORMAT binary)`)
	return err
}

// insert sends the same bytes as copy does, as the parameters of a statement for each row.
func (to *destination) insert(ctx context.Context, tx *transaction, entries []*entry) error {
	if err := tx.flush(ctx); err != nil {
		return err
	}
	conn, parameters := tx.conn.PgConn(), make([]string, len(to.columns))
	for i := range parameters {
		parameters[i] = fmt.Sprint("$", i+1)
	}
	statement := fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s)`, to.table(), to.columnList(), strings.Join(parameters, ", "))
	if _, err := conn.Prepare(ctx, "", statement, nil); err != nil {
		return err
	}
	var batch pgconn.Batch
	for _, e := range entries {
		for rest := e.tuples; len(rest) > 0; {
			var values [][]byte
			values, rest = cutTuple(rest)
			batch.ExecPrepared("", values, []int16{pgtype.BinaryFormatCode}, nil)
		}
	}
	return conn.ExecBatch(ctx, &batch).Close()
}

func cutTuple(tuples []byte) (values [][]byte, rest []byte) {
	values, rest = make([][]byte, binary.BigEndian.Uint16(tuples)), tuples[2:]
	for i := range values {
		length := binary.BigEndian.Uint32(rest)
		rest = rest[4:]
		if length != nullLength {
			values[i], rest = rest[:length], rest[length:]
		}
	}
	return values, rest
}
