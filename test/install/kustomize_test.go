//go:build install

package install

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/stack"
)

func TestKustomize(t *testing.T) {
	t.Parallel()
	s := newCluster(t)
	s.run("kubectl apply -k config/default")
	s.run("kubectl create namespace fleet")
	s.applySamples("fleet")
	step := func(name string, test func(*testing.T, *shell)) {
		t.Run(name, func(t *testing.T) { test(t, &shell{t, s.home, s.kubeconfig}) })
	}
	step("a git URL and install.yaml change nothing", testSameInstall)
	step("a standby takes over from the leader", testLeaderElection)
	step("a restart is refused during a rollout", testOneRollout)
	step("the operator has no more rights than it needs", testOperatorRights)
	step("the view and edit roles cover every kind", testUserRoles)
	step("the CLI takes kubectl's flags, and completes names", testCLI)
}

func testSameInstall(t *testing.T, s *shell) {
	repository := t.TempDir()
	must.NoError(t, os.CopyFS(filepath.Join(repository, "config"), os.DirFS(filepath.Join(root, "config"))))
	for _, line := range []string{"init -b main", "add .", "-c user.name=test -c user.email=test@example.com commit -m config"} {
		s.run("git -C", append([]string{repository}, strings.Fields(line)...)...)
	}
	// kubectl diff fails if there is a difference.
	s.run("kubectl diff -k", "file://"+repository+"//config/default?ref=main")
	s.run("kubectl diff -f", s.file("install.yaml", s.run("hack/manifests.sh drover:dev")))
}

func testLeaderElection(_ *testing.T, s *shell) {
	stopFirst := s.startOperator("first")
	first := s.leader("")
	s.expectReconciled("fleet", "drover:dev")

	s.run("kubectl -n drover-system set image deployment/drover-operator operator=drover:next")
	s.startOperator("second")
	s.run("kubectl -n fleet delete deployment sales-worker")
	s.expectReconciled("fleet", "drover:dev")

	stopFirst()
	s.leader(first)
	s.run("kubectl create namespace later")
	s.applySamples("later")
	s.expectReconciled("later", "drover:next")
}

// testOneRollout plays the StatefulSet controller. No operator runs until the end, so nothing undoes its changes.
func testOneRollout(_ *testing.T, s *shell) {
	const patch = "kubectl -n fleet patch statefulset sales-queue --type merge "
	restarts := 0
	restart := func() string { // as kubectl rollout restart does, which would refuse two in one second by itself
		restarts++
		return patch + fmt.Sprintf(`-p {"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"%d"}}}}}`, restarts)
	}
	s.run(restart())
	s.run(patch + `--subresource status -p {"status":{"currentRevision":"a","updateRevision":"b"}}`)
	s.run(patch + `-p {"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}`)
	s.refuse("a rollout is under way", restart())
	s.run(patch + `-p {"spec":{"template":{"metadata":{"annotations":{"other":"change"}}}}}`)

	s.run(patch + `-p {"spec":{"updateStrategy":{"rollingUpdate":{"partition":1000}}}}`)
	s.run(restart())
	s.run(patch + `-p {"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}`)
	s.run(patch + `--subresource status -p {"status":{"currentRevision":"b"}}`)
	s.run(restart())

	// A restart by way of the spec, or the revert of one, may come with the change that mends a stuck rollout.
	s.run(patch + `--subresource status -p {"status":{"updateRevision":"c"}}`)
	s.refuse("a rollout is under way", restart())
	s.run(`kubectl -n fleet patch ingestpipeline sales --type merge -p {"spec":{"queue":{"managed":{"pod":{"annotations":{"kubectl.kubernetes.io/restartedAt":"spec"}}}}}}`)
	s.startOperator("mender")
	s.run(`kubectl -n fleet wait statefulset/sales-queue --timeout 3m --for jsonpath={.spec.template.metadata.annotations.kubectl\.kubernetes\.io/restartedAt}=spec`)
}

func testOperatorRights(_ *testing.T, s *shell) {
	s.expectRights(operatorUser, map[string]bool{
		"list secrets -A": true, "delete secrets -n fleet": false, "delete persistentvolumeclaims -n fleet": false,
		"patch ingestpipelines -n fleet": false, "create pods --subresource exec -n fleet": false,
		"create rolebindings -n fleet": false, "update leases/another -n drover-system": false,
	})
}

func testUserRoles(t *testing.T, s *shell) {
	s.run("kubectl -n fleet create rolebinding viewer --clusterrole drover-view --user viewer")
	s.run("kubectl -n fleet create rolebinding editor --clusterrole drover-edit --user editor")
	for _, kind := range strings.Fields(s.run("kubectl get crd -o jsonpath={.items[*].metadata.name}")) {
		kind += " -n fleet"
		s.expectRights("viewer", map[string]bool{"watch " + kind: true, "patch " + kind: false})
		s.expectRights("editor", map[string]bool{"create " + kind: true, "patch --subresource status " + kind: false})
	}
	for builtIn, role := range map[string]string{"view": "drover-view", "edit": "drover-edit", "admin": "drover-edit"} {
		parts := s.run("kubectl get clusterroles -o name -l rbac.authorization.k8s.io/aggregate-to-" + builtIn + "=true")
		if !strings.Contains(parts, role) {
			t.Errorf("%s is not part of %s", role, builtIn)
		}
	}
}

func testCLI(t *testing.T, s *shell) {
	s.refuse(`User "nobody" cannot get`, stack.Program, "status", "--pipeline=sales", "-n=later", "--as=nobody", "--request-timeout=1m")
	context := s.run("kubectl config current-context")
	for line, want := range map[string]string{
		"status -n later --pipeline": "sales", "tail -n": "fleet", "issue --context": context, "render -o": "bin",
	} {
		offered := s.run(stack.Program, slices.Concat([]string{"__complete"}, strings.Fields(line), []string{""})...)
		if !slices.Contains(strings.Fields(offered), want) {
			t.Errorf("after %q it offers %q, without %q", line, offered, want)
		}
	}
}

func TestKustomizeForOneNamespace(t *testing.T) {
	t.Parallel()
	s := newCluster(t)
	s.run("kubectl create namespace fleet")
	s.run("kubectl apply --server-side -k examples/namespaced")
	s.expectOnlyFleet("registry.example.com/drover:v0.1.0")
}
