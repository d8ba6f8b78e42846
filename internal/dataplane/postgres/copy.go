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
	tuples := make([][]byte, len(entries))
	for i, e := range entries {
		tuples[i] = e.tuples
	}
	err := tx.add(ctx, to.shape, to.quotedColumns(), tuples...)
	// A worker of the first release knows no ledger, and meets this one at the table's key.
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused && refusal.Code == uniqueViolation && refusal.ConstraintName == to.KeyIndex && to.KeyIndex != "" {
		return errRaced
	}
	return err
}

func (to *destination) quotedColumns() []string {
	names := make([]string, len(to.columns))
	for i, c := range to.columns {
		names[i] = quoteName(c.name)
	}
	return names
}

// add takes rows in COPY's binary format. Each of tuples is any number of whole ones.
func (tx *transaction) add(ctx context.Context, to *shape, columns []string, tuples ...[]byte) error {
	if err := tx.flush(ctx); err != nil {
		return err
	}
	into := fmt.Sprintf(`%s (%s)`, to.table(), strings.Join(columns, ", "))
	if to.NeedsInsert {
		return insert(ctx, tx.conn.PgConn(), into, len(columns), tuples)
	}
	data := slices.Concat(net.Buffers{[]byte(copyHeader)}, tuples, net.Buffers{[]byte(copyTrailer)})
	_, err := tx.conn.PgConn().CopyFrom(ctx, &data, `COPY `+into+` FROM STDIN (FORMAT binary)`)
	return err
}

// insert sends the same bytes as COPY does, as the parameters of a statement for each row.
func insert(ctx context.Context, conn *pgconn.PgConn, into string, columns int, tuples [][]byte) error {
	parameters := make([]string, columns)
	for i := range parameters {
		parameters[i] = fmt.Sprint("$", i+1)
	}
	if _, err := conn.Prepare(ctx, "", fmt.Sprintf(`INSERT INTO %s VALUES (%s)`, into, strings.Join(parameters, ", ")), nil); err != nil {
		return err
	}
	var batch pgconn.Batch
	for _, rest := range tuples {
		for len(rest) > 0 {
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
