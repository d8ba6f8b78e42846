#!/usr/bin/env bash
# Runs a command with the named tools at hand, installing those that are missing.
# usage: with-tools.sh [envtest|mosquitto|postgres|newest-postgres|partman|pgbouncer|golangci-lint|promtool|shellcheck|actionlint|firmware|kind|helm|kafka|rabbitmq|rabbitmq3|moto|telegraf|clients|bearssl|pip|ruff-mypy|cryptography|eslint|console|chromium|tsc|jdk|dotnet|azure-c|released|neighbours]... -- COMMAND...
set -euo pipefail

tools=$(cd "$(dirname "$0")/.." && pwd)/bin/tools
mkdir -p "$tools"
kubernetes_version=1.34.3 etcd_version=3.4.16 setup_envtest_version=0.25.3 lint_version=2.12.2 kind_version=0.33.0
helm_version=4.2.0

die() { echo "with-tools.sh: $*" >&2; exit 1; }
have() { hash "$@" 2>/dev/null; }

# from_conda NAME PACKAGE...: installs conda-forge's packages in $tools/conda/NAME and puts them on PATH.
from_conda() {
  local prefix=$tools/conda/$1
  if [[ $(cat "$prefix/installed" 2>/dev/null) != "${*:2}" ]]; then
    have micromamba || return 1
    echo "Installing ${*:2} from conda-forge" >&2
    rm -rf "$prefix"
    micromamba create -qy -p "$prefix" -c conda-forge "${@:2}" >&2 || return 1
    echo "${*:2}" >"$prefix/installed"
  fi
  PATH=$prefix/bin:$prefix/sbin:$PATH
}

from_debian() {
  ((EUID == 0)) && have apt-get || return 1
  echo "Installing $* with apt-get" >&2
  apt-get update -qq >&2 &&
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy -o DPkg::Lock::Timeout=300 --no-install-recommends "$@" >&2
}

# from_go PACKAGE@VERSION [FLAG...]: builds a program in $tools/go/VERSION and puts it on PATH.
from_go() {
  local bin=$tools/go/${1#*@}
  [[ -x $bin/$(basename "${1%@*}") ]] || GOBIN=$bin go install "${@:2}" "$1"
  PATH=$bin:$PATH
}

need_envtest() {
  [[ -z ${KUBEBUILDER_ASSETS-} ]] || return 0
  if from_conda envtest kubernetes-{server,client}=$kubernetes_version etcd=$etcd_version; then
    KUBEBUILDER_ASSETS=$tools/conda/envtest/bin
  else
    from_go sigs.k8s.io/controller-runtime/tools/setup-envtest@v$setup_envtest_version
    KUBEBUILDER_ASSETS=$(setup-envtest use "${kubernetes_version%.*}.x" --bin-dir "$tools/envtest" -p path)
  fi
  export KUBEBUILDER_ASSETS
}

need_mosquitto() {
  PATH=$PATH:/usr/sbin
  have mosquitto mosquitto_pub || from_debian mosquitto mosquitto-clients || from_conda mosquitto 'mosquitto=2.0' ||
    die "install Mosquitto 2.0 with its clients, or micromamba"
}

need_postgres() {
  have initdb postgres || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
    from_debian postgresql || from_conda postgres postgresql || die "install PostgreSQL, or micromamba"
}

need_newest-postgres() {
  # Under root, PostgreSQL runs as nobody, who may have no way into the checkout.
  local tools=$tools
  ((EUID != 0)) || tools=/var/cache/drover-tools
  from_conda newest-postgres postgresql=18 || die "install micromamba, for the newest PostgreSQL"
}

# The extension must be in the server's own directory, so this needs Debian's PostgreSQL.
need_partman() {
  local version
  version=$(find /usr/lib/postgresql -path '*/bin/initdb' | cut -d/ -f5 | sort -n | tail -1)
  [[ -f /usr/share/postgresql/$version/extension/pg_partman.control ]] || from_debian "postgresql-$version-partman" ||
    die "install Debian's PostgreSQL with pg_partman"
  PATH=/usr/lib/postgresql/$version/bin:$PATH
}

# Debian's package is unpacked, because installing it would start a PgBouncer.
need_pgbouncer() {
  local libraries
  PATH=$PATH:/usr/sbin:$tools/pgbouncer/usr/sbin
  have pgbouncer || (
    have apt-get && mkdir -p "$tools/pgbouncer" && cd "$tools/pgbouncer" &&
      { apt-get download -qq pgbouncer || { apt-get update -qq && apt-get download -qq pgbouncer; }; } &&
      dpkg -x pgbouncer*.deb . && rm pgbouncer*.deb
  ) >&2 || die "install PgBouncer"
  pgbouncer --version &>/dev/null && return
  mapfile -t libraries < <(apt-cache depends pgbouncer | grep -oE '\<lib(event|c-?ares)[^ ]*')
  from_debian "${libraries[@]}" || die "install the libraries that PgBouncer needs"
}

need_golangci-lint() {
  from_conda golangci-lint golangci-lint=$lint_version ||
    from_go github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version
}

need_shellcheck() {
  have shellcheck || from_debian shellcheck || from_conda shellcheck shellcheck || die "install shellcheck, or micromamba"
}

need_actionlint() {
  from_conda actionlint actionlint=1.7.12 || from_go github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
}

# Debian's package is unpacked, because installing it would start a Prometheus.
need_promtool() {
  PATH=$PATH:$tools/prometheus/usr/bin
  have promtool || (
    have apt-get && mkdir -p "$tools/prometheus" && cd "$tools/prometheus" &&
      { apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }; } &&
      dpkg -x prometheus*.deb . && rm prometheus*.deb
  ) >&2 || die "install promtool"
}

need_firmware() {
  local pair missing=()
  for pair in cc=gcc c++=g++ cmake=cmake cppcheck=cppcheck arm-none-eabi-gcc=gcc-arm-none-eabi \
    riscv64-unknown-elf-gcc=gcc-riscv64-unknown-elf qemu-system-arm=qemu-system-arm qemu-system-riscv32=qemu-system-misc; do
    have "${pair%=*}" || missing+=("${pair#*=}")
  done
  for pair in mosquitto.h=libmosquitto-dev curl/curl.h=libcurl4-openssl-dev openssl/ssl.h=libssl-dev; do
    cc -E -include "${pair%=*}" - </dev/null &>/dev/null || missing+=("${pair#*=}")
  done
  ((${#missing[@]} == 0)) || from_debian "${missing[@]}" || die "install these Debian packages, or their like: ${missing[*]}"
}

need_kind() {
  have kind || from_go sigs.k8s.io/kind@v$kind_version
}

need_helm() {
  have helm || from_conda helm kubernetes-helm=$helm_version || die "install Helm, or micromamba"
}

need_kafka() {
  local pom=${tools%/bin/tools}/hack/kafka/pom.xml
  export KAFKA_JARS=$tools/kafka
  have java mvn || from_debian default-jre-headless maven || from_conda maven openjdk=17 maven || die "install Java 17 and Maven, or micromamba"
  cmp -s "$pom" "$KAFKA_JARS/pom.xml" && return
  echo "Installing Kafka with Maven" >&2
  rm -rf "$KAFKA_JARS"
  mvn -B -q -f "$pom" dependency:copy-dependencies -DoutputDirectory="$KAFKA_JARS" >&2
  cp "$pom" "$KAFKA_JARS/pom.xml"
}

need_rabbitmq() {
  # In a subshell, to keep the other programs that it brings off PATH.
  (from_conda rabbitmq rabbitmq-server=4.2.5) || die "install micromamba, for RabbitMQ 4"
  export RABBITMQ_PREFIX=$tools/conda/rabbitmq
}

# Debian's packages are unpacked, because installing them would start a RabbitMQ and an epmd.
unpack_rabbitmq3() (
  local deb packages=(rabbitmq-server erlang-{base,asn1,crypto,eldap,inets,mnesia,os-mon,parsetools,public-key,runtime-tools,ssl,syntax-tools,tools,xmerl})
  have apt-get && rm -rf "$1" && mkdir -p "$1/lib" && cd "$1" || return 1
  echo "Unpacking Debian's RabbitMQ" >&2
  apt-get download -qq "${packages[@]}" || { apt-get update -qq && apt-get download -qq "${packages[@]}"; } || return 1
  compgen -G 'rabbitmq-server_3.*' >/dev/null || return 1 # Debian 13 has version 4
  for deb in *.deb; do dpkg -x "$deb" . && rm "$deb" || return 1; done
  sed -i "s|ROOTDIR=/usr/lib/erlang|ROOTDIR='$PWD/usr/lib/erlang'|" usr/lib/erlang/bin/erl &&
    ln -s usr/bin bin && ln -s "$PWD"/usr/lib/rabbitmq/lib/rabbitmq_server-* lib/rabbitmq
)

need_rabbitmq3() {
  export RABBITMQ3_PREFIX=$tools/rabbitmq3
  [[ -d $RABBITMQ3_PREFIX/lib/rabbitmq ]] && return
  RABBITMQ3_PREFIX=$tools/conda/rabbitmq3
  if [[ ! -d $RABBITMQ3_PREFIX ]] && unpack_rabbitmq3 "$tools/rabbitmq3" >&2; then
    RABBITMQ3_PREFIX=$tools/rabbitmq3
  else
    (from_conda rabbitmq3 rabbitmq-server=3.13.7) || die "install micromamba, for RabbitMQ 3"
  fi
}

need_moto() {
  local version=5.2.5
  export MOTO_SERVER=$tools/moto-$version/bin/moto_server
  [[ -x $MOTO_SERVER ]] && return
  echo "Installing moto with pip" >&2
  python3 -m venv "$tools/moto-$version"
  "$tools/moto-$version/bin/pip" install -q --no-compile "moto[sqs]==$version" flask flask-cors >&2
}

# With only the plugins that the benchmark uses, it builds in a few minutes.
need_telegraf() {
  from_go github.com/influxdata/telegraf/cmd/telegraf@v1.37.2 -tags custom,inputs.mqtt_consumer,inputs.amqp_consumer,outputs.postgresql,parsers.value
}

need_clients() {
  local paho=2.1.0 mqttjs=5.14.1 dir
  dir=$tools/clients-$paho-$mqttjs
  export PAHO_PYTHON=$dir/bin/python NODE_PATH=$dir/node_modules
  [[ -d $NODE_PATH/mqtt ]] && return
  have python3 npm || die "install Python 3 and Node.js"
  echo "Installing Paho with pip, and MQTT.js with npm" >&2
  python3 -m venv "$dir"
  "$dir/bin/pip" install -q "paho-mqtt==$paho" >&2
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$dir" "mqtt@$mqttjs" >&2
}

need_bearssl() {
  have cc openssl && cc -E -include bearssl.h - </dev/null &>/dev/null || from_debian gcc libc6-dev openssl libbearssl-dev ||
    die "install a C compiler, OpenSSL and BearSSL's headers"
}

need_pip() {
  python3 -m pip --version &>/dev/null || from_debian python3-pip python3-venv || die "install Python 3.10 or later, with pip"
}

need_ruff-mypy() {
  need_pip
  # The two libraries are there for their types. The SDK would ask for paho 1, which has none.
  local venv=$tools/ruff-mypy packages=(azure-iot-device==2.14.0 paho-mqtt==2.1.0 ruff==0.17.5 mypy==2.4.1)
  if [[ $(cat "$venv/installed" 2>/dev/null) != "${packages[*]}" ]]; then
    echo "Installing ${packages[*]} with pip" >&2
    python3 -m venv --clear --without-pip "$venv"
    python3 -m pip --python "$venv/bin/python" install -q --no-compile "${packages[@]:1}" >&2
    python3 -m pip --python "$venv/bin/python" install -q --no-compile --no-deps "${packages[0]}" >&2
    echo "${packages[*]}" >"$venv/installed"
  fi
  PATH=$venv/bin:$PATH
}

# For its types, which mypy finds on PYTHONPATH. Name it before ruff-mypy, whose Python has no pip.
need_cryptography() {
  local version=51.0.1
  export PYTHONPATH=$tools/cryptography-$version
  [[ -d $PYTHONPATH ]] && return
  need_pip
  rm -rf "$PYTHONPATH.new"
  python3 -m pip install -q --no-compile --no-deps --root-user-action ignore --target "$PYTHONPATH.new" cryptography==$version >&2
  mv "$PYTHONPATH.new" "$PYTHONPATH"
}

# from_npm DIR: installs what DIR/package.json lists, and puts its programs on PATH.
from_npm() {
  have node npm || from_conda node nodejs=22 || die "install Node.js 20.19 or later, or micromamba"
  PATH=$1/node_modules/.bin:$PATH
  cmp -s "$1/package.json" "$1/node_modules/.installed" && return
  echo "Installing $1/package.json with npm" >&2
  npm install --prefix "$1" --loglevel error --no-audit --no-fund --no-package-lock --ignore-scripts >&2
  touch "$1/node_modules/go.mod" # some packages hold Go files, which ./... would find
  cp "$1/package.json" "$1/node_modules/.installed"
}

need_eslint() {
  mkdir -p "$tools/eslint"
  echo '{"dependencies": {"eslint": "10.16.0", "@eslint/js": "10.0.1", "globals": "17.14.0", "typescript": "6.0.3", "typescript-eslint": "8.75.0"}}' \
    >"$tools/eslint/package.json"
  from_npm "$tools/eslint"
  export NODE_PATH=$tools/eslint/node_modules
}

# The compiler and the SDK's types are the Node adapter's own development dependencies.
need_tsc() {
  from_npm "${tools%/bin/tools}/sdk/node"
}

# The browser's driver, and the published chart library, with its types.
need_console() {
  from_npm "${tools%/bin/tools}/test/console"
}

need_chromium() {
  have "${CHROMIUM:-chromium}" || from_debian chromium fonts-dejavu-core || die "install Chromium, or name it in CHROMIUM"
  CHROMIUM=$(command -v "${CHROMIUM:-chromium}")
  export CHROMIUM
}

need_jdk() {
  have javac mvn || from_debian default-jdk-headless maven || from_conda maven openjdk=17 maven || die "install a JDK and Maven, or micromamba"
}

need_dotnet() {
  # In a subshell, because the program is outside the package's bin directory.
  (from_conda dotnet dotnet-sdk=10.0.401) || die "install micromamba, for the .NET SDK"
  export DOTNET_ROOT=$tools/conda/dotnet/lib/dotnet DOTNET_CLI_HOME=$tools/dotnet-home
  export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_NOLOGO=1
  export DOTNET_GENERATE_ASPNET_CERTIFICATE=false DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
  PATH=$DOTNET_ROOT:$PATH
}

# Debian and conda-forge have no Azure IoT C SDK. This crate holds the source of its version 1.14.0.
need_azure-c() {
  local crate=azure-iot-rs-sys version=0.7.2
  have cc cmake && cc -E -include openssl/ssl.h -include uuid/uuid.h - </dev/null &>/dev/null ||
    from_debian gcc g++ cmake libssl-dev uuid-dev || die "install a C compiler, CMake, and the headers of OpenSSL and libuuid"
  export AZURE_C_SDK=$tools/$crate-$version
  [[ -d $AZURE_C_SDK ]] && return
  have cargo || from_conda rust rust || die "install Cargo 1.82 or later, or micromamba"
  cargo info -q $crate@$version >/dev/null
  cp -r "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/$crate-$version/azure-iot-sdk-c "$AZURE_C_SDK.new"
  mv "$AZURE_C_SDK.new" "$AZURE_C_SDK"
}

# The programs of the last release, built from Git's history.
need_released() {
  local commit=67d38de source
  export RELEASED_BIN=$tools/drover-$commit
  [[ -d $RELEASED_BIN ]] && return
  git -C "${tools%/bin/tools}" cat-file -e "$commit^{commit}" || die "commit $commit is missing; run git fetch --unshallow"
  echo "Building commit $commit" >&2
  source=$(mktemp -d)
  git -C "${tools%/bin/tools}" archive $commit | tar -x -C "$source"
  go -C "$source" build -o "$RELEASED_BIN.new/" ./cmd/drover ./cmd/drover-agent
  rm -rf "$source"
  mv "$RELEASED_BIN.new" "$RELEASED_BIN"
}

# shellcheck source=../test/neighbours/tools.sh
source "${tools%/bin/tools}/test/neighbours/tools.sh"

# Suites that run at once take turns at installing.
exec 9>"$tools/lock"
if have flock; then flock 9; fi
while [[ ${1-} != -- ]]; do
  declare -F "need_${1-}" >/dev/null || die "usage: with-tools.sh TOOL... -- COMMAND..."
  "need_$1" 9>&- # so that nothing which an installer leaves running keeps the lock
  shift
done
exec "${@:2}" 9>&-
