# The fleet of ../cloudnative-pg, with its CAs and its server certificate from cert-manager.
# Choose this before devices ship: they trust only the server CA that they were given.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fleet
resources:
- ../cloudnative-pg
- certificates.yaml
patches:
- patch: |
    apiVersion: iot.drover.dev/v1alpha1
    kind: IngestPipeline
    metadata:
      name: sales
    spec:
      devices:
        authorityRef: {name: fleet-device-ca}
      broker:
        serverCertificateRef: {name: fleet-server}
      provisioner:
        serverCertificateRef: {name: fleet-server}
