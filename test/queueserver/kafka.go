package queueserver

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/test/stack"
)

// Kafka is one KRaft node. On its plain port everyone is an administrator.
// The users "drover" and "limited" may log in on the others, and have no rights yet.
type Kafka struct {
	Daemon
	Certificates
	Dir                 string
	Plain, SASL, Mutual string
}

const kafkaConfig = `
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[1]s
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
listeners=CONTROLLER://%[1]s,PLAINTEXT://%[2]s,SASL_SSL://%[3]s,SSL://%[4]s
log.dirs=%[5]s/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.retention.hours=2
log.retention.check.interval.ms=500
log.initial.task.delay.ms=0
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=6000
broker.heartbeat.interval.ms=500
log.cleaner.dedupe.buffer.size=2097152
log.index.size.max.bytes=1048576
num.network.threads=1
num.io.threads=2
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location=%[5]s/server.pem
ssl.truststore.type=PEM
ssl.truststore.location=%[5]s/ca.crt
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_drover="%[6]s" user_limited="%[6]s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`

func java(t testing.TB, class string, arguments ...string) []string {
	return append([]string{
		"-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(Installed(t, "KAFKA_JARS"), "*"), class,
	}, arguments...)
}

// StartKafkaNode formats the node's storage, in dir, and starts it.
func StartKafkaNode(t testing.TB, dir, config string) Daemon {
	WriteFiles(t, dir, map[string]string{"server.properties": config})
	path := filepath.Join(dir, "server.properties")
	stack.Run(t, "java", java(t, "kafka.tools.StorageTool", "format", "--config", path, "--cluster-id", "DroverDroverDroverDrog")...)
	return Start(t, nil, "java", java(t, "kafka.Kafka", path)...)
}

// StartKafka does not wait for the node to be ready.
func StartKafka(t testing.TB) Kafka {
	dir, ports := t.TempDir(), FreePorts(t, 4)
	k := Kafka{Dir: dir, Certificates: NewCertificates(t), Plain: process.Address(ports[1]), SASL: process.Address(ports[2]), Mutual: process.Address(ports[3])}
	WriteFiles(t, dir, map[string]string{"server.pem": string(k.Server.Key) + string(k.Server.Cert), "ca.crt": k.Roots})
	k.Daemon = StartKafkaNode(t, dir, fmt.Sprintf(kafkaConfig, process.Address(ports[0]), k.Plain, k.SASL, k.Mutual, dir, Password))
	return k
}
