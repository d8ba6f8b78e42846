apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# rbac and manager name their namespace. Set here, kustomize would give it to the admission policy too.
labels:
- pairs:
    app.kubernetes.io/name: drover
resources:
- ../crd
- ../rbac
- ../admission
- ../manager
patches:
# Deleting a CRD deletes every pipeline, so Flux, Argo CD and Helm are told never to.
- target: {kind: CustomResourceDefinition}
  patch: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: every
      annotations:
        argocd.argoproj.io/sync-options: Prune=false,Delete=false
        helm.sh/resource-policy: keep
        kustomize.toolkit.fluxcd.io/prune: disabled
