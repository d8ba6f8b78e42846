//go:build install

package install

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	lua "github.com/yuin/gopher-lua"
	"sigs.k8s.io/yaml"

	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/stack"
)

func TestExamplesBuild(t *testing.T) {
	s := newShell(t)
	paths := regexp.MustCompile(`(?m)^ +path: (\S+)$`)
	for _, example := range []string{"examples/flux", "examples/argocd"} {
		found := paths.FindAllStringSubmatch(s.run("kubectl kustomize "+example), -1)
		if len(found) != 2 {
			t.Errorf("%s should point at the operator and at a fleet, but has the paths %v", example, found)
		}
		for _, path := range found {
			s.run("kubectl kustomize " + path[1])
		}
	}
	fleet := s.run("kubectl kustomize examples/cloudnative-pg")
	s.run(stack.Program, "validate", "-f", s.file("fleet.yaml", fleet))
	if objects(t, fleet)["Cluster fleet/fleet-db"] == nil || !strings.Contains(fleet, " name: fleet-db-app") {
		t.Error("the pipeline must use the Secret <cluster>-app, which CloudNativePG writes")
	}
	s.run(stack.Program, "validate", "-f", s.file("certified.yaml", s.run("kubectl kustomize examples/cert-manager")))
	s.run("kubectl kustomize examples/prometheus")
}

// The check runs in the interpreter that Argo CD embeds, without the libraries that it withholds.
func TestArgoCDHealth(t *testing.T) {
	var patch struct{ Data map[string]string }
	must.NoError(t, yaml.Unmarshal([]byte(read(t, filepath.Join(root, "examples/argocd/health-patch.yaml"))), &patch))
	const (
		ready    = `{type="Ready", status="True", message="fine"}`
		notReady = `{type="Ready", status="False", message="why"}`
		unseen   = "Progressing: The operator has yet to see this spec"
	)
	for _, kind := range []string{"IngestPipeline", "ReconnectPolicy"} {
		for fields, want := range map[string]string{
			`spec={}`: unseen,
			`spec={}, status={observedGeneration=-1}`:                                                                                 unseen,
			`spec={}, status={observedGeneration=1, conditions={` + ready + `}}`:                                                      unseen,
			`spec={}, status={observedGeneration=2, conditions={` + ready + `}}`:                                                      "Healthy: fine",
			`spec={}, status={observedGeneration=2, conditions={` + notReady + `, {type="Reconciling", status="True"}}}`:              "Progressing: why",
			`spec={}, status={observedGeneration=2, conditions={` + notReady + `, {type="Stalled", status="True", message="stuck"}}}`: "Degraded: stuck",
			`spec={suspend=true}, status={observedGeneration=1}`:                                                                      "Suspended: spec.suspend is set",
		} {
			vm := lua.NewState(lua.Options{SkipOpenLibs: true})
			lua.OpenBase(vm)
			must.NoError(t, vm.DoString("obj = {metadata={generation=2}, "+fields+"}"))
			must.NoError(t, vm.DoString(patch.Data["resource.customizations.health.iot.drover.dev_"+kind]))
			health := vm.Get(-1)
			if got := vm.GetField(health, "status").String() + ": " + vm.GetField(health, "message").String(); got != want {
				t.Errorf("%s with %s: got %q, want %q", kind, fields, got, want)
			}
			vm.Close()
		}
	}
}

func TestEditorSchemas(t *testing.T) {
	check := func(kind, manifest string) error {
		schema, err := jsonschema.NewCompiler().Compile(filepath.Join(root, "schemas/iot.drover.dev", kind+"_v1alpha1.json"))
		must.NoError(t, err)
		var document any
		must.NoError(t, yaml.Unmarshal([]byte(manifest), &document))
		return schema.Validate(document)
	}
	for kind, mistakes := range map[string][][2]string{
		"ingestpipeline":  {{"replicas: 2", "replica: 2"}, {"replicas: 2", "replicas: 0"}, {"kind: IngestPipeline", "kind: Pipeline"}},
		"reconnectpolicy": {{"devices: 1000", "devices: many"}, {"  fleet:", "  strategy: Fast\n  fleet:"}},
	} {
		sample := read(t, filepath.Join(root, "config/samples/iot_v1alpha1_"+kind+".yaml"))
		must.NoError(t, check(kind, sample))
		for _, mistake := range mistakes {
			if check(kind, strings.Replace(sample, mistake[0], mistake[1], 1)) == nil {
				t.Errorf("the schema of %s accepts %q", kind, mistake[1])
			}
		}
	}
}
