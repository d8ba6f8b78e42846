//go:build bench

package bench

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
)

const telemetryFilter = "devices/+/telemetry/#"

// Telegraf has a plain loopback port, which is cheapest, and a long queue in Mosquitto.
const mosquittoConfig = `user root
per_listener_settings false
allow_anonymous true
connection_messages false
max_queued_messages 1000000
%[4]s
listener %[2]d %[1]s
listener %[3]d %[1]s
cafile ca.crt
certfile tls.crt
keyfile tls.key
require_certificate true
use_identity_as_username true
`

const telegrafConfig = `[agent]
omit_hostname = true
quiet = true
flush_interval = "100ms"
metric_batch_size = 5000
metric_buffer_limit = 1000000
[[outputs.postgresql]]
connection = %q
[[inputs.%s]]
max_undelivered_messages = 50000
name_override = "messages"
data_format = "value"
data_type = "string"
%s
`

// cheapestTable takes the payload as text, and has no index.
const cheapestTable = `CREATE TABLE messages (time timestamp, topic text, value text COMPRESSION lz4, stored_at timestamptz DEFAULT now())`

// indexedTable has the payload's type and the indexes of Drover's table. Nothing in it drops a duplicate.
// Telegraf cannot copy a string into jsonb, so PostgreSQL derives that column.
const indexedTable = `
CREATE TABLE messages (
	time timestamp, topic text, device_id text COLLATE "C", value text COMPRESSION lz4,
	payload jsonb COMPRESSION lz4 GENERATED ALWAYS AS (value::jsonb) STORED,
	stored_at timestamptz DEFAULT now(), stored_xid bigint DEFAULT pg_current_xact_id()::text::bigint);
CREATE INDEX ON messages (device_id, time);
CREATE INDEX ON messages USING brin (stored_at, stored_xid)`

// baseline does the least that Mosquitto and Telegraf can do. Nagle's algorithm, which is Mosquitto's default
// and not the gate's, saves it segments, but holds back the rest of a burst's acknowledgements for 40 ms.
func baseline(nagle bool) func(*testing.B) *system {
	return func(b *testing.B) *system {
		return startMosquittoAndTelegraf(b, cheapestTable, fmt.Sprint("max_inflight_messages 0\nset_tcp_nodelay ", !nagle), "qos = 0")
	}
}

// startLikeWork comes as near to Drover's work as they can: Mosquitto keeps a message until its row is committed.
func startLikeWork(b *testing.B) *system {
	return startMosquittoAndTelegraf(b, indexedTable, "max_inflight_messages 10000\npersistence true\nset_tcp_nodelay true", `qos = 1
persistent_session = true
client_id = "telegraf"
[[inputs.mqtt_consumer.topic_parsing]]
topic = "devices/+/telemetry"
tags = "_/device_id/_"`)
}

func startMosquittoAndTelegraf(b *testing.B, table, mosquittoOptions, telegrafOptions string) *system {
	s := newSystem(b)
	s.startPostgres()
	s.exec(table)
	ports := must.Get(process.FreePorts(0, 0))
	s.addresses = []string{process.Address(ports[1])}
	s.backendAddress, s.backendTLS = s.addresses[0], clientTLS(deviceCA(), "backend")
	must.NoError(b, pki.WriteDeviceFiles(s.dir, serverPair(), deviceCA().Cert))
	config := s.writeFile("mosquitto.conf", mosquittoConfig, process.Host, ports[0], ports[1], mosquittoOptions)
	s.run(partMosquitto, slices.Concat(settings.MosquittoCommand, []string{"mosquitto", config})...)
	s.awaitListener(process.Address(ports[0]))
	s.startTelegraf("mqtt_consumer", fmt.Sprintf("servers = [\"tcp://%s\"]\ntopics = [%q]\n%s", process.Address(ports[0]), telemetryFilter, telegrafOptions))
	return s
}

func (s *system) awaitListener(address string) {
	processtest.Eventually(s.b, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

const rabbitMQTTConfig = `
mqtt.listeners.tcp = none
mqtt.listeners.ssl.1 = %s
mqtt.max_packet_size_authenticated = 1048576
mqtt.vhost = fleet
mqtt.allow_anonymous = true
anonymous_login_user = drover
anonymous_login_pass = %s
`

const amqpConsumerConfig = `brokers = [%q]
username = "drover"
password = %q
exchange = "amq.topic"
exchange_passive = true
queue = "telegraf"
queue_arguments = {"x-queue-type" = "quorum"}
binding_key = "devices.*.telemetry.#"
prefetch_count = 10000`

// startRabbitMQPeer acknowledges after a durable write, as Drover does: that to a quorum queue with one member.
func startRabbitMQPeer(b *testing.B) *system {
	s := newSystem(b)
	s.startPostgres()
	s.exec(cheapestTable)
	s.addresses = []string{s.freeAddress()}
	rabbit := queueserver.StartRabbitMQ(b, queueserver.RabbitMQOptions{
		Prefix: queueserver.Installed(b, "RABBITMQ_PREFIX"), AllProcessors: true,
		Certificates: queueserver.Certificates{Roots: string(deviceCA().Cert), Server: serverPair()},
		Plugins:      []string{"rabbitmq_mqtt"}, Config: fmt.Sprintf(rabbitMQTTConfig, s.addresses[0], queueserver.Password),
	})
	s.parts[rabbit.PID()] = "rabbitmq"
	s.startTelegraf("amqp_consumer", fmt.Sprintf(amqpConsumerConfig, rabbit.Plain, queueserver.Password))
	return s
}

// startTelegraf returns once a device's message becomes a row.
func (s *system) startTelegraf(input, options string) {
	s.run("telegraf", "telegraf", "--config", s.writeFile("telegraf.conf", telegrafConfig, s.databaseURL, input, options))
	s.awaitListener(s.addresses[0])
	probe := s.connectFleet(1)
	defer probe.disconnect()
	processtest.Eventually(s.b, func() error {
		must.NoError(s.b, probe[0].send(1, smallBytes))
		time.Sleep(300 * time.Millisecond)
		if s.number(`SELECT count(*) FROM messages`) == 0 {
			return errors.New("no message has become a row")
		}
		return nil
	})
	s.emptyTable()
}
