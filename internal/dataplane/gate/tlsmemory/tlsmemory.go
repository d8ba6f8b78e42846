// Package tlsmemory frees what crypto/tls keeps for the life of a connection and an idle one does not need.
//
// crypto/tls has no way to ask for this, so the fields are found by name and type. In a version of Go that
// has changed one, that field is left alone: the gate then takes more memory, and this package's test fails.
package tlsmemory

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"reflect"
	"unsafe"
)

var (
	rawInput         = find[bytes.Buffer]("rawInput")
	hand             = find[bytes.Buffer]("hand")
	peerCertificates = find[[]*x509.Certificate]("peerCertificates")
	verifiedChains   = find[[][]*x509.Certificate]("verifiedChains")
)

// find returns the way to a field of tls.Conn, or to a stand-in that no connection uses.
func find[T any](name string) func(*tls.Conn) *T {
	field, found := reflect.TypeFor[tls.Conn]().FieldByName(name)
	if !found || field.Type != reflect.TypeFor[T]() || len(field.Index) != 1 {
		return func(*tls.Conn) *T { return new(T) }
	}
	return func(conn *tls.Conn) *T { return (*T)(unsafe.Add(unsafe.Pointer(conn), field.Offset)) }
}

// ForgetHandshake frees the peer's certificates, which ConnectionState then lacks.
// Only the connection's reader may call it, while nobody is in ConnectionState.
func ForgetHandshake(conn *tls.Conn) {
	*peerCertificates(conn), *verifiedChains(conn) = nil, nil
	if messages := hand(conn); messages.Len() == 0 {
		*messages = bytes.Buffer{}
	}
}

// Buffer holds TLS records as they are read. It grows to twice the longest one.
type Buffer struct{ records bytes.Buffer }

// TakeFrom moves a connection's buffer here, unless part of a record is in it. Only the
// reader may call it, and only after a Read that found nothing: until then, plaintext lies in the buffer.
func (b *Buffer) TakeFrom(conn *tls.Conn) {
	if own := rawInput(conn); own.Len() == 0 {
		b.records, *own = *own, bytes.Buffer{}
		b.records.Reset()
	}
}

// LendTo gives the buffer to a connection whose own was taken.
func (b *Buffer) LendTo(conn *tls.Conn) {
	if own := rawInput(conn); own.Cap() == 0 {
		*own, b.records = b.records, bytes.Buffer{}
	}
}
