//go:build queues

package queues

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

// kafkaServer has a user "drover", who may do anything, and "limited", who may do what a test allows.
type kafkaServer struct {
	queueserver.Kafka
	t        testing.TB
	producer *kgo.Client
	admin    *kadm.Client
}

func newKafkaAdmin(t testing.TB, brokers ...string) (*kgo.Client, *kadm.Client) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(100*time.Millisecond))
	must.NoError(t, err)
	t.Cleanup(client.Close)
	return client, kadm.NewClient(client)
}

func startKafka(t testing.TB) *kafkaServer {
	k := &kafkaServer{Kafka: queueserver.StartKafka(t), t: t}
	k.producer, k.admin = newKafkaAdmin(t, k.Plain)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			altered, err := k.admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "drover", Mechanism: mechanism, Iterations: 4096, Password: password}})
			return errors.Join(err, altered.Error())
		})
	}
	k.addRule(kadm.NewACLs().Allow("User:drover").Topics("*").Groups("*").Operations(kadm.OpAll))
	return k
}

func (k *kafkaServer) addRule(rule *kadm.ACLBuilder) {
	results, err := k.admin.CreateACLs(k.t.Context(), rule.ResourcePatternType(kadm.ACLPatternLiteral))
	must.NoError(k.t, err)
	for _, result := range results {
		must.NoError(k.t, result.Err)
	}
}

func (k *kafkaServer) createTopic(name string, partitions int32, configs map[string]*string) {
	_, err := k.admin.CreateTopic(k.t.Context(), partitions, 1, configs, name)
	if !errors.Is(err, kerr.TopicAlreadyExists) {
		must.NoError(k.t, err)
	}
}

// pipeline has Secrets as Strimzi writes them.
func (k *kafkaServer) pipeline(name string) (string, map[string]files) {
	return fmt.Sprintf(`{kafka: {brokers: [%q], topic: %s, partitions: 4, tls: {caSecretRef: {name: cluster-ca-cert}}, sasl: {secretRef: {name: drover}}}}`, k.SASL, name),
		map[string]files{"cluster-ca-cert": {"ca.crt": k.Roots, "ca.password": "unused"}, "drover": {"password": password, "sasl.jaas.config": "unused"}}
}

func (k *kafkaServer) crash(*stack.Stack) { k.Kill() }

func (k *kafkaServer) refuse(_ *stack.Stack, name string) (relent func()) {
	rule := kadm.NewACLs().Deny("User:drover").DenyHosts("*").Topics(name).Operations(kadm.OpWrite)
	k.addRule(rule)
	return func() {
		_, err := k.admin.DeleteACLs(k.t.Context(), rule)
		must.NoError(k.t, err)
	}
}

func (k *kafkaServer) putForeign(_ *stack.Stack, name, body string) {
	must.NoError(k.t, k.producer.ProduceSync(k.t.Context(), &kgo.Record{Topic: name, Value: []byte(body)}).FirstErr())
}
