//go:build bench

package bench

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/drover-iot/drover/internal/mqtt/packet"
)

const (
	smallBytes, largeBytes = 200, 2000
	// One message in reportEvery has reportBytes, whatever the size of the others.
	reportBytes, reportEvery = 16_000, 1000
)

// logText fills the messages. One letter over and over would flatter whatever compresses them.
var logText = func() (text []byte) {
	words := []string{"pump", "valve", "open", "closed", "pressure", "flow", "temperature", "ok", "retry", "nozzle", "meter", "idle"}
	for random := rand.New(rand.NewPCG(1, 1)); len(text) < 1<<17; {
		text = fmt.Appendf(text, "%s %s=%d; ", words[random.IntN(len(words))], words[random.IntN(len(words))], random.IntN(1000))
	}
	return text
}()

// connections gives each connection a range of message ids, so that no message is taken for a resend.
var connections atomic.Int64

// device is the cheapest MQTT 5 client that will do, since it shares the processors with what it measures.
type device struct {
	conn   net.Conn
	reader *bufio.Reader
	topic  string
	seq    int64
	wire   []byte
	// acknowledged, if not nil, counts PUBACKs.
	acknowledged *atomic.Int64
}

// connect opens a clean session with a will.
func connect(ctx context.Context, address, id string, config *tls.Config) (*device, error) {
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	n := connections.Add(1)
	d := &device{conn: conn, reader: bufio.NewReaderSize(conn, 256), topic: "devices/" + id + "/telemetry", seq: n*10_000_000 + n*37%reportEvery}
	const cleanWithWillAtQoS1, keepAlive, noProperties = 0x0e, 600, 0
	start := []byte{byte(packet.V5), cleanWithWillAtQoS1, keepAlive >> 8, keepAlive & 0xff, noProperties}
	wire := packet.Frame(packet.TypeConnect, 0, text("MQTT"), start, text(id), []byte{noProperties}, text("devices/"+id+"/status"), text("offline"))
	if _, err = conn.Write(wire); err == nil {
		err = d.expect(packet.TypeConnack)
	}
	if err != nil {
		_ = conn.Close()
	}
	return d, err
}

func text(s string) []byte { return append(binary.BigEndian.AppendUint16(nil, uint16(len(s))), s...) }

// subscribe asks for QoS 1.
func (d *device) subscribe(filter string) error {
	if _, err := d.conn.Write(packet.Frame(packet.TypeSubscribe, 2, []byte{0, 1, 0}, text(filter), []byte{1})); err != nil {
		return err
	}
	return d.expect(packet.TypeSuback)
}

// next returns a packet, whose body holds until the next read.
func (d *device) next() (packet.Header, []byte, error) {
	header, err := packet.ReadHeader(d.reader)
	if err != nil {
		return header, nil, err
	}
	body, err := d.reader.Peek(header.Length)
	_, _ = d.reader.Discard(len(body)) // it is in the buffer
	return header, body, err
}

// expect reads a CONNACK, SUBACK or PUBACK, which must not be a refusal.
func (d *device) expect(kind packet.Type) error {
	header, body, err := d.next()
	if err != nil {
		return err
	}
	const firstError = 0x80
	switch {
	case header.Type != kind, len(body) < 2,
		kind == packet.TypeConnack && body[1] >= firstError,
		kind == packet.TypeSuback && body[len(body)-1] >= firstError,
		kind == packet.TypePuback && packet.AckRefuses(body):
		return fmt.Errorf("got packet type %d with %x, want type %d", header.Type, body, kind)
	case kind == packet.TypePuback && d.acknowledged != nil:
		d.acknowledged.Add(1)
	}
	return nil
}

// write publishes n messages at QoS 1, in one write.
func (d *device) write(n, size int) error {
	d.wire = d.wire[:0]
	for range n {
		d.seq++
		if d.seq%reportEvery == 0 {
			d.appendMessage(reportBytes)
		} else {
			d.appendMessage(size)
		}
	}
	_, err := d.conn.Write(d.wire)
	return err
}

func (d *device) appendMessage(size int) {
	const qos1, noProperties = 2, 0
	w := packet.Header{Type: packet.TypePublish, Flags: qos1, Length: 2 + len(d.topic) + 3 + size}.Append(d.wire)
	w = append(binary.BigEndian.AppendUint16(w, uint16(len(d.topic))), d.topic...)
	w = append(binary.BigEndian.AppendUint16(w, uint16(d.seq%65535+1)), noProperties)
	end := len(w) + size - len(`"}`)
	w = append(strconv.AppendInt(append(w, `{"seq":`...), d.seq, 10), `,"litres":1.25,"cents":250,"pump":3,"note":"`...)
	w = append(w, logText[d.seq*2003%int64(len(logText)-reportBytes):][:end-len(w)]...)
	d.wire = append(w, `"}`...)
}

// send publishes n messages, and waits for all their acknowledgements.
func (d *device) send(n, size int) error {
	err := d.write(n, size)
	for ; n > 0 && err == nil; n-- {
		err = d.expect(packet.TypePuback)
	}
	return err
}

// burst costs the same number of writes against every server.
func (d *device) burst(ctx context.Context, n, size int) (err error) {
	for ctx.Err() == nil && err == nil {
		err = d.send(n, size)
	}
	return err
}

// slide sends a new message for each one acknowledged, until ctx ends. Against a server that acknowledges
// singly, that takes many more writes and reads, on both ends.
func (d *device) slide(ctx context.Context, window, size int) (err error) {
	inFlight := 0
	for ctx.Err() == nil && err == nil {
		err = d.write(window-inFlight, size)
		for inFlight = window; err == nil && (inFlight == window || d.reader.Buffered() > 0); inFlight-- {
			err = d.expect(packet.TypePuback)
		}
	}
	for ; inFlight > 0 && err == nil; inFlight-- {
		err = d.expect(packet.TypePuback)
	}
	return err
}

// pace publishes on a timetable. Times count from when a message was due, so a stall cannot hide itself.
func (d *device) pace(ctx context.Context, first time.Time, interval time.Duration) (times []time.Duration, err error) {
	due := make(chan time.Time, 15)
	go func() {
		defer close(due)
		for next := first; ctx.Err() == nil; next = next.Add(interval) {
			time.Sleep(time.Until(next))
			due <- next
			_ = d.write(1, smallBytes) // the read fails too
		}
	}()
	for at := range due {
		if err == nil {
			err = d.expect(packet.TypePuback)
			times = append(times, time.Since(at))
		}
	}
	return times, err
}

// receive acknowledges and counts messages until the connection ends.
func (d *device) receive(count *atomic.Int64) error {
	d.reader = bufio.NewReaderSize(d.reader, 64<<10)
	for {
		header, body, err := d.next()
		if err != nil {
			return err
		}
		message, err := packet.ParsePublish(packet.V5, header, body)
		if err != nil {
			return err
		}
		count.Add(1)
		d.wire = packet.AppendAck(d.wire, packet.TypePuback, message.PacketID, packet.Success)
		if len(d.wire) >= 4*64 || d.reader.Buffered() == 0 {
			if _, err := d.conn.Write(d.wire); err != nil {
				return err
			}
			d.wire = d.wire[:0]
		}
	}
}
