# The scenes of scenes.sh for KEDA with Kafka and RabbitMQ. Each server runs beside the cluster, under
# the Service and with the Secrets that its operator would make.
# shellcheck shell=bash disable=SC2154,SC2034

keda_kafka() {
  scene "Have KEDA scale the workers on Kafka's lag"
  local java=(java -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$KAFKA_JARS/*")
  expose events-kafka-bootstrap 9093 events-cluster-ca-cert
  k create secret generic drover --from-literal password=secret
  cat "$work"/server.{key,crt} >"$work/server.pem"
  cat >"$work/kafka.properties" <<END
process.roles=broker,controller
node.id=1
log.dirs=$work/kafka
controller.quorum.voters=1@127.0.0.1:9091
controller.listener.names=CONTROLLER
listeners=CONTROLLER://127.0.0.1:9091,PLAINTEXT://127.0.0.1:9092,SASL_SSL://$NODE_IP:9093
advertised.listeners=PLAINTEXT://127.0.0.1:9092,SASL_SSL://events-kafka-bootstrap.fleet:9093
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
ssl.keystore.type=PEM
ssl.keystore.location=$work/server.pem
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
END
  "${java[@]}" kafka.tools.StorageTool format --config "$work/kafka.properties" --cluster-id DroverDroverDroverDrog \
    --add-scram 'SCRAM-SHA-512=[name=drover,password=secret]' &>"$state/kafka.log"
  "${java[@]}" kafka.Kafka "$work/kafka.properties" &>>"$state/kafka.log" &
  scale_on kafka 60000 $!
}

keda_rabbitmq() {
  scene "Have KEDA scale the workers on RabbitMQ's queue"
  expose events 5671 events-ca
  k create secret generic events-default-user --from-literal username=events --from-literal password=secret
  cat >"$work/rabbitmq.conf" <<END
listeners.tcp = none
listeners.ssl.1 = $NODE_IP:5671
ssl_options.certfile = $work/server.crt
ssl_options.keyfile = $work/server.key
default_user = events
default_pass = secret
log.console = true
log.file = false
END
  # Under systemd the script becomes the server, so a signal reaches it. Several schedulers spin on a busy machine.
  PATH=$RABBITMQ_PREFIX/bin:$PATH HOME=$work LC_ALL=C.UTF-8 RUNNING_UNDER_SYSTEMD=true RABBITMQ_NODENAME=test@localhost \
    RABBITMQ_MNESIA_BASE=$work RABBITMQ_LOG_BASE=$work RABBITMQ_CONFIG_FILE=$work/rabbitmq.conf RABBITMQ_ENABLED_PLUGINS_FILE=$work/plugins \
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+S 1:1 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none' \
    "$RABBITMQ_PREFIX/lib/rabbitmq/sbin/rabbitmq-server" &>"$state/rabbitmq.log" &
  scale_on rabbitmq 26000 $!
}

# expose SERVICE PORT CA_SECRET: also writes server.crt and server.key in $work.
expose() {
  openssl req -x509 -newkey rsa:2048 -noenc -subj "/CN=$1" -addext "subjectAltName=DNS:$1,DNS:$1.fleet" \
    -keyout "$work/server.key" -out "$work/server.crt" 2>/dev/null
  k create secret generic "$3" --from-file "ca.crt=$work/server.crt"
  k create -f - <<END
{apiVersion: v1, kind: Service, metadata: {name: $1}, spec: {ports: [{port: $2}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: $1, labels: {kubernetes.io/service-name: $1}}
addressType: IPv4
endpoints: [{addresses: [$NODE_IP]}]
ports: [{name: "", port: $2}]
END
}

# scale_on QUEUE MESSAGES SERVER_PID: runs that queue's sample and its ScaledObject under the queue's name,
# with a backlog that is a little too much for one worker.
scale_on() {
  local pipeline=$1
  sed "s/name: sales/name: $1/g" "config/samples/queues/$1.yaml" >"$work/pipeline.yaml"
  sed "s/name: sales/name: $1/g" "examples/keda/$1.yaml" >"$work/keda.yaml"
  k create -f "$work/pipeline.yaml"
  change "{\"workers\": {\"maxRowsPerSecond\": 1}, \"database\": {\"table\": \"$1\"}}"
  await_ready
  k create -f "$work/keda.yaml"
  k wait --for condition=Ready --timeout 2m "scaledobject/$1-workers"
  await 120 "KEDA to find no backlog" gives 0 k get hpa "keda-hpa-$1-workers" -o 'jsonpath={.status.currentMetrics[0].external.current.averageValue}'

  d issue "$1" --out "$work/$1"
  seq "$2" | send "$1" -l
  await 180 "two workers" gives 2 status_of workers
  change '{"workers": {"maxRowsPerSecond": null}}'
  await 240 "the backlog to be stored" sql_gives "$2 $2" "SELECT count(*) || ' ' || count(DISTINCT payload) FROM $1"
  k delete -f "$work/keda.yaml" -f "$work/pipeline.yaml"
  kill "$3"
  wait "$3" || true # it ends by that signal
}
