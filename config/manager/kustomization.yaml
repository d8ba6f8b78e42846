apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: drover-system
resources:
- namespace.yaml
- deployment.yaml
